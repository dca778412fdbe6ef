#include "library/optimizer/lower/built_nodes.hpp"

namespace untwist {

std::vector<LayoutChoice> layouts_of_built(const rules::Site& site,
                                           const std::vector<Opset>& opsets, const OpTable& table,
                                           const BackendSpec& backend) {
  if (has_own_layout(site.operation.node, table, opsets)) return {};
  Graph one;
  std::vector<ValueId> operands;
  for (std::size_t k = 0; k < site.operand_count(); ++k) {
    // Only whether there is data is asked.
    const bool is_stored = site.constancy[k] != rules::Constancy::live;
    operands.push_back(one.add_value({{}, site.types[k], is_stored ? make_ints({}) : nullptr}));
  }
  const auto list = [&](const rules::LiftedOperand& lifted) {
    return one.add_value({{}, lifted.type(), lifted.data(), {}, lifted.elements});
  };
  const auto result = [&](std::size_t k) {
    return one.add_value({{}, site.types[operands.size() + k]});
  };
  return LayoutChooser(one, opsets, table, backend)
      .layouts(site.operation.unlift(operands, list, result));
}

}  // namespace untwist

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
  Node node = site.operation.unlift(operands, [&](const rules::LiftedOperand& list) {
    return one.add_value({{}, list.type(), list.data(), {}, list.elements});
  });
  for (std::size_t k = 0; k < site.operation.results.size(); ++k) {
    const TensorType& type = site.types[site.operand_count() + k];
    node.outputs.push_back(site.operation.results[k] ? one.add_value({{}, type}) : kNoValue);
  }
  return LayoutChooser(one, opsets, table, backend).layouts(node);
}

}  // namespace untwist

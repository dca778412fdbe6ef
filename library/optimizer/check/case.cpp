#include "library/optimizer/check/case.hpp"

#include <array>
#include <numeric>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist::check {

TensorPtr draw(std::mt19937_64& random, std::uint64_t kind, const Ints& dims, DType dtype) {
  struct Range {
    int low, high;
    double unit;
  };
  constexpr std::array<Range, kDataKinds> kRanges{
      {{-200, 200, 0.01}, {-2, 2, 1}, {-90, 90, 0.1}, {10, 200, 0.01}}};
  const Range range = dtype == DType::boolean ? Range{0, 1, 1} : kRanges[kind % kDataKinds];
  std::vector<double> data(
      std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies()));
  for (double& number : data) {
    number = (range.low + static_cast<int>(random() % (range.high - range.low + 1))) * range.unit;
  }
  return make_tensor(dtype, dims, data);
}

Case with_inputs(Model model, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<TensorPtr> inputs;
  for (const ValueId input : model.graph.inputs) {
    const GraphValue& value = model.graph.values[input];
    if (value.fallback && seed == 0) {
      inputs.push_back(value.fallback);
      continue;
    }
    require(value.type.shape && bit_width(value.type.dtype) > 0,
            "no data can be made for input '" + value.name + "': declare its type and its shape");
    const auto size_of = [&](Symbol symbol) { return 2 + static_cast<int>((symbol + seed) % 3); };
    inputs.push_back(draw(random, seed, sizes_with(*value.type.shape, size_of), value.type.dtype));
  }
  return {std::move(model), std::move(inputs)};
}

OpTable table_for_values(const OpTable& table) {
  OpTable trusted = OpTable::standard();
  for (const OpRow& row : table.rows()) {
    const bool is_known =
        row.domain.empty()
            ? is_standard_op(row.name)
            : row.equivalent.empty() && trusted.find(row.domain, row.name, row.since) != nullptr;
    if (!is_known) trusted.add(row);
  }
  return trusted;
}

}  // namespace untwist::check

// Data for a model's inputs.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist::testing {

/// Each symbol has a size of its own, from `first_size` up. `next` gives the elements.
inline std::vector<TensorPtr> make_inputs(const Model& model, std::int64_t first_size,
                                          const std::function<double()>& next) {
  std::vector<TensorPtr> inputs;
  for (const ValueId input : model.graph.inputs) {
    const TensorType& type = model.graph.values[input].type;
    std::vector<std::int64_t> dims;
    std::size_t count = 1;
    for (const Dim& size : *type.shape) {
      dims.push_back(size.is_static() ? size.coefficient() : first_size + size.symbols()[0] - 1);
      count *= dims.back();
    }
    std::vector<double> data(count);
    std::ranges::generate(data, next);
    inputs.push_back(make_tensor(type.dtype, dims, data));
  }
  return inputs;
}

}  // namespace untwist::testing

// Short texts for ops and e-nodes, as pictures and explanations show them.
#pragma once

#include <string>
#include <utility>

#include "rules/language/tensor_egraph.hpp"

namespace untwist::cli {

/// "[0 2 1]".
std::string list_label(std::span<const std::int64_t> numbers);

/// "axis=1 pads=[0 1]", and the layout if it is not the standard one. Only numbers and short
/// strings are shown.
std::string attributes_label(const Node& node);

/// The text before and after the operands of an e-node: "(Softmax{axis=1}" and ")". A leaf of
/// `graph`, from which the e-graph came, is its name.
std::pair<std::string, std::string> enode_label(const rules::TensorEGraph& tensors,
                                                const Graph& graph, rules::NodeId node);

/// The value's name, or "%v7" if it has none.
std::string value_label(const Graph& graph, ValueId value);

}  // namespace untwist::cli

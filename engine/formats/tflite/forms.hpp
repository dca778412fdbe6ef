// Between an op as a file spells it and as its row of the op table does. In both directions, the
// file's side is a Node whose attributes are the op's options and its lists of axes or sizes.
#pragma once

#include <optional>
#include <vector>

#include "engine/formats/tflite/builtins.hpp"

namespace untwist::tflite {

/// The nodes that compute one operator: views of its operands, the op, and views of its result.
struct Expansion {
  std::vector<Node> before;
  Node node;
  std::vector<Node> after;
};

/// Nothing if the row would not be true of this node. Its operands have known ranks, and its
/// results their element types. Values are added to `graph` as needed.
std::optional<Expansion> from_file_form(Form form, Node node, Graph& graph);

/// The reverse, for the op alone. It leaves the operands as they are.
Node to_file_form(Form form, Node node, const Graph& graph);

/// The axis of a product's or a convolution's weights that has the result's channels; else -1.
std::int64_t channel_axis(Form form, const Node& node, const Graph& graph);

/// The elements of a node's result, where it computes a short list of sizes from known ones.
std::optional<Shape> follow_sizes(const Node& node, const Graph& graph);

}  // namespace untwist::tflite

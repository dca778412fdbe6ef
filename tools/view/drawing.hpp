// A model as boxes and arrows, with no places yet.
#pragma once

#include <string>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "library/optimizer/report/report.hpp"

namespace untwist::cli {

struct Box {
  enum class Kind : std::uint8_t { input, output, op, transpose };

  Kind kind = Kind::op;
  /// The op, or the name of an input or an output.
  std::string label;
  /// Of the node; may be empty.
  std::string name;
  /// The name and type of its first result, or of the input or output itself.
  std::string tensor;
  std::string type;
  std::string attributes;
  /// The function or body that holds it. Empty in the main graph.
  std::string scope;
  /// 0 for the main graph and its bodies; each function has its own.
  std::size_t part = 0;
  /// The same for a box and its counterpart in the other drawing of a run. Empty for a new node.
  std::string identity;
  /// Earlier boxes. A constant has no box, but a line in `constants`.
  std::vector<std::size_t> reads;
  std::vector<std::string> constants;
  /// Whether it depends on no input.
  bool is_constant = false;

  // For a transpose.
  Perm perm;
  double bytes = 0;
  /// The name of the tensor that it reads.
  std::string operand;
  /// Why it is left; set by give_reasons().
  const Remaining* reason = nullptr;
};

/// The main graph, the functions and all their bodies.
struct Drawing {
  std::vector<Box> boxes;
  /// The boxes of the transposes, in the order of graphs::scopes().
  std::vector<std::size_t> transposes;
};

/// Types must have been inferred.
Drawing draw(const Model& model);

/// Finds each transpose of an optimised model in its report, which must outlive the drawing.
void give_reasons(Drawing& drawing, const Report& report);

/// One Graphviz digraph, with a cluster for each drawing.
std::string to_dot(const Drawing& before, const Drawing& after);

}  // namespace untwist::cli

// The numbers about a node that its cost may depend on. docs/costs.md defines each.
#pragma once

#include <span>
#include <string_view>

#include "backends/cost/node_view.hpp"

namespace untwist {

/// A symbolic size counts as kNominalSize. What a node does not have is 0, but a missing axis is 1.
struct Measures {
  // Of any node. Axes count from the last, and the fourth stands for all that come before too.
  double rank, long_axes, width, operands, elements, reads;
  double in1, in2, in3, in4, in_align;
  double out1, out2, out3, out4, out_align;
  double other, other1, other2, other3, other4;
  // Of an elementwise op.
  double stretched;
  // Of one that works along axes.
  double outer, along, inner, axis;
  // Of a product or a convolution.
  double depth, macs;
  // Of a view.
  double shared;
  // Of a Transpose.
  double run, from1, from2, from3, swaps, inner_swaps, far_swaps;
};

struct MeasureName {
  std::string_view name;
  double Measures::* member;
};
std::span<const MeasureName> measure_names();

/// `float_width` is the width to take for f32.
Measures measures_of(const NodeView& view, double float_width = 4);

}  // namespace untwist

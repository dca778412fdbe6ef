// What the two directions of forms.hpp must agree on.
#pragma once

#include <array>
#include <limits>

#include "engine/formats/tflite/forms.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/attributes.hpp"

namespace untwist::tflite {

/// The ends of a slice that runs to the last element, and back to the first.
inline constexpr std::int64_t kSliceEnd = std::numeric_limits<std::int32_t>::max();
inline constexpr std::int64_t kSliceStart = -kSliceEnd - 1;

inline const Shape& shape_of(const Graph& graph, ValueId value) {
  if (!graph.values[value].type.shape) throw InternalError("a TFLite op has lost a tensor's rank");
  return *graph.values[value].type.shape;
}

/// The sizes of a shape, with -1 for each that is set at run time.
inline Ints with_open_sizes(const Shape& shape) {
  Ints sizes;
  for (const Dim& size : shape) sizes.push_back(size.is_static() ? size.coefficient() : -1);
  return sizes;
}

inline Ints take_list(Node& node, std::string_view name) {
  Ints values = ints_or(node, name, {});
  node.erase(name);
  return values;
}

/// A list attribute with an entry for each spatial axis, and the options that hold its entries.
struct SpatialList {
  std::string_view attribute;
  std::array<std::string_view, 3> options;
  std::int64_t fallback;
};
inline constexpr SpatialList kStrides{"strides", {"stride_d", "stride_h", "stride_w"}, 0};
inline constexpr SpatialList kDilations{
    "dilations", {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"}, 1};
inline constexpr SpatialList kWindow{"kernel_shape", {"", "filter_height", "filter_width"}, 0};

/// The order of a convolution's weights in a file, against the standard's.
inline Perm weights_order(Form form) {
  if (form == Form::conv) return {0, 2, 3, 1};
  return form == Form::conv_3d ? Perm{2, 3, 4, 1, 0} : Perm{1, 2, 3, 0};
}

/// The layout in which a file has an op with channels.
inline Layout channels_last(Form form) {
  const Perm order = form == Form::conv_3d ? Perm{0, 2, 3, 4, 1} : Perm{0, 2, 3, 1};
  if (form == Form::pool || form == Form::resize) return {{order}, {order}};
  return {{order, weights_order(form)}, {order}};
}

/// The operands of a slice, as the standard's Slice has them. It lists only the axes that it cuts,
/// so that the others are free to be split and merged.
struct Cuts {
  Ints starts, ends, axes, steps;

  static Cuts of(const Node& node, const Graph& graph) {
    const auto list = [&](std::size_t k) {
      return to_ints(*graph.values[node.inputs[k]].constant);
    };
    return {list(1), list(2), list(3), list(4)};
  }
};

}  // namespace untwist::tflite

// From an op as its row spells it to the op as a file does.
#include "engine/formats/tflite/form_parts.hpp"

namespace untwist::tflite {
namespace {

void write_spatial(Form form, Node& node, const Shape& result) {
  if (node.layout != channels_last(form)) {
    throw InputError("a rule has put " + node.op + " in a layout that TFLite does not have");
  }
  node.set("padding", std::int64_t{string_or(node, "auto_pad", "") == "VALID" ? 1 : 0});
  for (const SpatialList& list : {kStrides, kDilations, kWindow}) {
    const Ints entries = ints_or(node, list.attribute, {});
    for (std::size_t k = 0; k < entries.size() && entries.size() <= 3; ++k) {
      node.set(list.options[3 - entries.size() + k], entries[k]);
    }
  }
  if (form == Form::conv_transpose) node.set("output_shape", static_sizes(result));
}

void write_slice(Node& node, const Cuts& cuts, const Shape& data) {
  Ints begin(data.size()), size = with_open_sizes(data);
  for (std::size_t k = 0; k < cuts.axes.size(); ++k) {
    const std::int64_t axis = cuts.axes[k];
    const std::int64_t end = cuts.ends[k] == kSliceEnd ? size[axis] : cuts.ends[k];
    begin[axis] = cuts.starts[k];
    size[axis] = end == -1 ? -1 : end - begin[axis];
  }
  node.set("begin", begin);
  node.set("size", size);
}

/// It uses a mask only where no number will do, since XNNPACK and NPUs take plain bounds best.
void write_strided_slice(Node& node, const Cuts& cuts, const Shape& data) {
  Ints begin(data.size()), end(data.size(), kSliceEnd), steps(data.size(), 1);
  for (std::size_t k = 0; k < cuts.axes.size(); ++k) {
    begin[cuts.axes[k]] = cuts.starts[k];
    end[cuts.axes[k]] = cuts.ends[k];
    steps[cuts.axes[k]] = cuts.steps[k];
  }
  std::int64_t open = 0;
  for (std::size_t axis = 0; axis < data.size(); ++axis) {
    if (data[axis].is_static()) {
      const auto [first, count] =
          slice_range(data[axis].coefficient(), begin[axis], end[axis], steps[axis]);
      const std::int64_t after = first + (count - 1) * steps[axis] + (steps[axis] > 0 ? 1 : -1);
      begin[axis] = first;
      end[axis] = after < 0 ? kSliceStart : after;
    }
    if (end[axis] == (steps[axis] > 0 ? kSliceEnd : kSliceStart))
      open |= std::int64_t{1} << axis % 32, end[axis] = 0;
  }
  node.set("begin", begin);
  node.set("end", end);
  node.set("strides", steps);
  node.set("end_mask", open);
}

}  // namespace

Node to_file_form(Form form, Node node, const Graph& graph) {
  const auto result = [&]() -> const Shape& { return shape_of(graph, node.outputs[0]); };
  switch (form) {
    case Form::conv:
    case Form::depthwise:
    case Form::conv_transpose:
    case Form::conv_3d:
    case Form::pool:
    case Form::resize: write_spatial(form, node, result()); break;
    case Form::dense:
      if (result().size() != 2) node.set("keep_num_dims", std::int64_t{1});
      break;
    case Form::matmul:
      if (node.layout.input(0) != nullptr) node.set("adj_x", std::int64_t{1});
      if (node.layout.input(1) != nullptr) node.set("adj_y", std::int64_t{1});
      break;
    case Form::slice:
      write_slice(node, Cuts::of(node, graph), shape_of(graph, node.inputs[0]));
      break;
    case Form::strided_slice:
      write_strided_slice(node, Cuts::of(node, graph), shape_of(graph, node.inputs[0]));
      break;
    case Form::split_sizes: node.set("num_splits", std::ssize(node.outputs)); break;
    case Form::pad: {
      const Ints pads = take_list(node, "pads");
      Ints pairs(pads.size());
      for (std::size_t k = 0; k < pads.size(); ++k)
        pairs[k] = pads[k / 2 + k % 2 * (pads.size() / 2)];
      node.set("pads", pairs);
      break;
    }
    case Form::broadcast: node.set("shape", static_sizes(result())); break;
    default: break;
  }
  return node;
}

}  // namespace untwist::tflite

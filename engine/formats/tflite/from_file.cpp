// From an op as a file spells it to the op as its row does.
#include <algorithm>
#include <bitset>
#include <utility>

#include "engine/formats/tflite/form_parts.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::tflite {
namespace {

std::int64_t take(Node& node, std::string_view name, std::int64_t fallback = 0) {
  const std::int64_t value = node.int_or(name, fallback);
  node.erase(name);
  return value;
}

std::size_t symbol_count(const Shape& shape) {
  return shape.size() - std::ranges::count_if(shape, &Dim::is_static);
}

class FormReader {
 public:
  FormReader(Node node, Graph& graph) : made_{.node = std::move(node)}, graph_(graph) {}

  std::optional<Expansion> read(Form form) {
    if (!convert(form)) return {};
    return std::move(made_);
  }

 private:
  Shape operand(std::size_t k) const { return shape_of(graph_, node_.inputs[k]); }
  std::int64_t rank() const { return std::ssize(shape_of(graph_, node_.inputs[0])); }
  DType result_dtype() const { return graph_.values[node_.outputs[0]].type.dtype; }

  bool convert(Form form) {
    switch (form) {
      case Form::plain:
      case Form::shape: return true;
      case Form::drops_axis: node_.set("keepdims", std::int64_t{0}); [[fallthrough]];
      case Form::converts: node_.set("to", static_cast<std::int64_t>(result_dtype())); return true;
      case Form::select:  // These broadcast by other rules than the rest, or not at all.
        return std::ranges::all_of(node_.inputs,
                                   [&](ValueId id) { return shape_of(graph_, id) == operand(0); });
      case Form::transpose: return read_transpose();
      case Form::reshape: return read_reshape();
      case Form::squeeze: return read_squeeze();
      case Form::expand_dims: return become("Unsqueeze", {take(node_, "axis")});
      case Form::conv:
      case Form::depthwise:
      case Form::conv_transpose:
      case Form::conv_3d:
      case Form::pool:
      case Form::resize: return read_spatial(form);
      case Form::dense: return read_dense();
      case Form::matmul: return read_matmul();
      case Form::pack: return read_pack();
      case Form::split_sizes: return read_split_sizes();
      case Form::slice: return read_slice();
      case Form::strided_slice: return read_strided_slice();
      case Form::pad: return read_pad();
      case Form::reduce: return read_reduce();
      // The kernel reverses several axes only if they are neighbours.
      case Form::reverse: return ints_or(node_, "axes", {}).size() == 1;
      case Form::broadcast: return is_static(operand(0));
      case Form::blocks: node_.layout = channels_last(Form::pool); return rank() == 4;
      case Form::gather: return take(node_, "batch_dims") == 0;
    }
    return false;
  }

  Node view(const char* op, ValueId from, const Ints& list, ValueId to) {
    return {.op = op, .inputs = {from, graph_.add_constant(make_ints(list))}, .outputs = {to}};
  }

  bool become(const char* op, const Ints& list) {
    node_ = view(op, node_.inputs[0], list, node_.outputs[0]);
    return true;
  }

  void view_operand(std::size_t k, const char* op, const Ints& list) {
    const ValueId viewed = graph_.add_value({});
    made_.before.push_back(view(op, std::exchange(node_.inputs[k], viewed), list, viewed));
  }

  void view_result(const char* op, const Ints& list) {
    const ValueId inner = graph_.add_value({});
    ValueId& result = (made_.after.empty() ? node_ : made_.after.back()).outputs[0];
    made_.after.push_back(view(op, inner, list, std::exchange(result, inner)));
  }

  /// Counts each axis from the front. False if one is not the operand's.
  bool normalize(Ints& axes) const {
    for (std::int64_t& axis : axes) axis += axis < 0 ? rank() : 0;
    return std::ranges::all_of(axes, [&](std::int64_t axis) { return axis >= 0 && axis < rank(); });
  }

  bool read_transpose() {
    Perm perm = take_list(node_, "perm");
    if (!normalize(perm) || std::ssize(perm) != rank() || !is_permutation(perm)) return false;
    node_ = graphs::make_transpose(node_.inputs[0], node_.outputs[0], perm);
    return rank() > 0;
  }

  /// A target that is computed from sizes becomes a constant, if a -1 can stand for all that
  /// varies.
  bool read_reshape() {
    Shape target;
    if (node_.input(1) != kNoValue && operand(1).size() == 1) {
      if (!graph_.values[node_.inputs[1]].elements) return false;
      target = *graph_.values[node_.inputs[1]].elements;
    } else {
      const Ints listed = take_list(node_, "new_shape");
      if (listed != Ints{0})
        target.assign(listed.begin(), listed.end());  // So old files say "scalar".
    }
    if (const auto open = std::ranges::find(target, Dim(-1));
        open != target.end() && !is_static(target)) {
      *open = 1;
      const auto all = element_count(operand(0));
      const auto rest = element_count(target);
      const auto size = all && rest && *rest != 0 ? all->over(*rest) : std::nullopt;
      if (!size) return false;
      *open = *size;
    }
    const Ints sizes = with_open_sizes(target);
    return std::ranges::count(sizes, 0) == 0 && symbol_count(target) <= 1 &&
           become("Reshape", sizes);
  }

  bool read_squeeze() {
    Ints axes = take_list(node_, "squeeze_dims");
    const Shape shape = operand(0);
    if (axes.empty() && is_static(shape)) {
      for (std::int64_t axis = 0; axis < rank(); ++axis) {
        if (shape[axis] == 1) axes.push_back(axis);
      }
    }
    return !axes.empty() && become("Squeeze", axes);
  }

  void gather_list(const SpatialList& list) {
    Ints entries;
    for (const std::string_view option : std::span(list.options).last(rank() - 2)) {
      entries.push_back(take(node_, option, list.fallback));
    }
    node_.set(list.attribute, std::move(entries));
  }

  bool read_spatial(Form form) {
    node_.layout = channels_last(form);
    for (std::size_t k = 0; k < node_.layout.inputs.size(); ++k) {
      if (operand(k).size() != node_.layout.inputs[k].size()) return false;
    }
    // On uint8 it rounds a float, which would differ with the height and the width swapped.
    if (node_.op == "RESIZE_BILINEAR" && result_dtype() == DType::u8) return false;
    if (form == Form::resize) return ints_or(node_, "output_shape", {}).size() == 2;
    const std::int64_t padding = take(node_, "padding");
    if (padding > 1) return false;
    node_.set("auto_pad", std::string(padding == 0 ? "SAME_UPPER" : "VALID"));
    gather_list(kStrides);
    if (form == Form::pool) {
      gather_list(kWindow);
      return true;
    }
    if (form == Form::conv_transpose) {
      const Ints shape = take_list(node_, "output_shape");
      if (shape.size() != 4 || operand(0)[0] != shape[0]) return false;
      node_.set("output_shape", Ints{shape[1], shape[2]});
      return true;
    }
    gather_list(kDilations);
    const Dim each = permuted(operand(1), inverted(weights_order(form)))[1];
    const auto groups = each == 0 ? std::nullopt : operand(0).back().over(each);
    if (!groups || !groups->is_static()) return false;
    node_.set("group", groups->coefficient());
    return true;
  }

  /// Unless it keeps its operand's axes, the op flattens them into rows first.
  bool read_dense() {
    const Shape weights = operand(1);
    if (take(node_, "weights_format") != 0 || weights.size() != 2 || !is_static(weights))
      return false;
    if (node_.int_or("keep_num_dims", 0) == 0 && (rank() != 2 || operand(0)[1] != weights[1])) {
      view_operand(0, "Reshape", {-1, weights[1].coefficient()});
    }
    node_.layout.inputs = {{}, flipped_order(2)};
    return true;
  }

  bool read_matmul() {
    if (rank() < 2 || operand(1).size() < 2) return false;
    std::vector<Perm>& orders = node_.layout.inputs;
    if (take(node_, "adj_x") != 0) orders = {flipped_order(rank())};
    if (take(node_, "adj_y") != 0)
      orders.resize(1), orders.push_back(flipped_order(operand(1).size()));
    return true;
  }

  /// It is a concatenation of its operands, each with a new axis.
  bool read_pack() {
    const std::int64_t given = node_.int_or("axis", 0);
    const std::int64_t axis = given < 0 ? given + rank() + 1 : given;
    node_.set("axis", axis);
    for (std::size_t k = 0; k < node_.inputs.size(); ++k) view_operand(k, "Unsqueeze", {axis});
    return axis >= 0;
  }

  bool read_split_sizes() {
    Ints axis{node_.int_or("axis", 0)};
    Ints sizes = take_list(node_, "split");
    if (!normalize(axis)) return false;
    if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
      const Dim whole = operand(0)[axis[0]];
      if (!whole.is_static()) return false;
      std::int64_t left = whole.coefficient() - 1;
      for (const std::int64_t size : sizes) left -= size;
      *open = left;
    }
    node_.set("split", sizes);
    return !sizes.empty();
  }

  void cut(Cuts& cuts, std::int64_t axis, std::int64_t start, std::int64_t end,
           std::int64_t step) const {
    const Dim size = operand(0)[axis];
    const bool to_end = end == kSliceEnd || (size.is_static() && end >= size.coefficient());
    if (start == 0 && step == 1 && to_end) return;
    cuts.axes.push_back(axis);
    cuts.starts.push_back(start);
    cuts.ends.push_back(end);
    cuts.steps.push_back(step);
  }

  bool set_cuts(Cuts cuts) {
    if (cuts.axes.empty()) cuts = {{0}, {kSliceEnd}, {0}, {1}};
    for (const Ints* list : {&cuts.starts, &cuts.ends, &cuts.axes, &cuts.steps}) {
      node_.inputs.push_back(graph_.add_constant(make_ints(*list)));
    }
    return rank() > 0;
  }

  bool read_slice() {
    const Ints begin = take_list(node_, "begin");
    const Ints size = take_list(node_, "size");
    if (std::ssize(begin) != rank() || std::ssize(size) != rank()) return false;
    Cuts cuts;
    for (std::int64_t axis = 0; axis < rank(); ++axis) {
      if (begin[axis] < 0 || size[axis] < -1) return false;
      cut(cuts, axis, begin[axis], size[axis] == -1 ? kSliceEnd : begin[axis] + size[axis], 1);
    }
    return set_cuts(cuts);
  }

  /// Entry k of the lists and bit k of each mask are one item of a NumPy-like subscript.
  bool read_strided_slice() {
    const Ints begin = take_list(node_, "begin");
    const Ints end = take_list(node_, "end");
    const Ints steps = take_list(node_, "strides");
    const std::int64_t count = std::ssize(begin);
    if (take(node_, "offset") != 0 || std::ssize(end) != count || std::ssize(steps) != count ||
        count > 16) {
      return false;
    }
    const auto mask = [&](const char* name) {
      return std::bitset<16>(take(node_, name) & ((1 << count) - 1));
    };
    const auto from_start = mask("begin_mask"), to_end = mask("end_mask"),
               skips = mask("ellipsis_mask");
    const auto adds = mask("new_axis_mask"), drops = mask("shrink_axis_mask");
    const auto indexed = count - static_cast<std::int64_t>((skips | adds).count());
    if (skips.count() > 1 || indexed > rank() || ((skips & adds) | ((skips | adds) & drops)).any())
      return false;
    // LiteRT's kernel departs from NumPy where an ellipsis stands for no axis.
    if (skips.any() && indexed == rank()) return false;
    Cuts cuts;
    Ints dropped, added;
    for (std::int64_t k = 0, axis = 0; k < count; ++k) {
      if (skips[k]) {
        axis += rank() - indexed;
      } else if (adds[k]) {
        added.push_back(axis + std::ssize(added) - std::ssize(dropped));
      } else if (drops[k]) {
        const std::int64_t start = from_start[k] ? 0 : begin[k];
        if (steps[k] != 1) return false;
        dropped.push_back(axis);
        cut(cuts, axis++, start, start == -1 ? kSliceEnd : start + 1, 1);
      } else {
        const bool forward = steps[k] > 0;
        cut(cuts, axis++, from_start[k] ? (forward ? 0 : -1) : begin[k],
            to_end[k] ? (forward ? kSliceEnd : kSliceStart) : end[k], steps[k]);
      }
    }
    if (std::ranges::count(cuts.steps, 1) != std::ssize(cuts.steps)) node_.op = kSteppedSlice;
    if (!dropped.empty()) view_result("Squeeze", dropped), node_.set("shrinks", std::int64_t{1});
    if (!added.empty()) view_result("Unsqueeze", added);
    return set_cuts(cuts);
  }

  /// A file has the two pads of each axis together, and a row all the first ones before the rest.
  bool read_pad() {
    const Ints pairs = take_list(node_, "pads");
    if (std::ssize(pairs) != 2 * rank() || rank() == 0) return false;
    Ints pads(pairs.size());
    for (std::size_t k = 0; k < pairs.size(); ++k) pads[k / 2 + k % 2 * rank()] = pairs[k];
    node_.set("pads", pads);
    return std::ranges::min(pads) >= 0;
  }

  bool read_reduce() {
    Ints axes = take_list(node_, "axes");
    if (axes.empty() || !normalize(axes)) return false;
    std::ranges::sort(axes);
    axes.erase(std::ranges::unique(axes).begin(), axes.end());
    node_.set("axes", axes);
    node_.set("keepdims", std::int64_t{take(node_, "keepdims") != 0 ? 1 : 0});
    // A quantised product is rounded at each step, so its order matters.
    return node_.op != "REDUCE_PROD" || node_.find("scale") == nullptr;
  }

  Expansion made_;
  Node& node_ = made_.node;
  Graph& graph_;
};

}  // namespace

std::optional<Expansion> from_file_form(Form form, Node node, Graph& graph) {
  return FormReader(std::move(node), graph).read(form);
}

std::int64_t channel_axis(Form form, const Node& node, const Graph& graph) {
  if (form == Form::conv || form == Form::conv_transpose || form == Form::dense) return 0;
  if (form == Form::depthwise) return 3;
  if (form != Form::matmul) return -1;
  return std::ssize(shape_of(graph, node.inputs[1])) - (node.layout.input(1) != nullptr ? 2 : 1);
}

std::optional<Shape> follow_sizes(const Node& node, const Graph& graph) {
  const TensorType& type = graph.values[node.outputs[0]].type;
  if (node.op == "SHAPE") return graph.values[node.inputs[0]].type.shape;
  if (!type.shape || type.shape->size() > 1 ||
      (type.dtype != DType::i32 && type.dtype != DType::i64))
    return {};
  std::vector<Shape> lists;
  for (const ValueId id : node.inputs) {
    // The other operands of a view or a slice are lists that its form has made.
    if (!lists.empty() && (node.domain.empty() || node.op.ends_with("SLICE"))) break;
    if (id == kNoValue || !graph.values[id].elements) return {};
    lists.push_back(*graph.values[id].elements);
  }
  if (node.domain.empty() || node.op == "CAST") return lists[0];
  if (node.int_or("fused_activation_function", 0) != 0) return {};
  Shape found;
  if (node.op == "PACK" || node.op == "CONCATENATION") {
    for (const Shape& list : lists) found.insert(found.end(), list.begin(), list.end());
  } else if (node.op.ends_with("SLICE")) {
    const Cuts cuts = Cuts::of(node, graph);
    const auto [first, count] =
        slice_range(std::ssize(lists[0]), cuts.starts[0], cuts.ends[0], cuts.steps[0]);
    for (std::int64_t k = 0; k < count; ++k) found.push_back(lists[0][first + k * cuts.steps[0]]);
  } else if (node.op == "GATHER" && is_static(lists[1])) {
    for (const Dim& index : lists[1]) {
      if (index.coefficient() < 0 || index.coefficient() >= std::ssize(lists[0])) return {};
      found.push_back(lists[0][index.coefficient()]);
    }
  } else if (node.op == "MUL" && lists[0].size() == 1 && lists[1].size() == 1) {
    if (const auto product = lists[0][0].times(lists[1][0])) found = {*product};
  }
  constexpr std::size_t kLongest = 64;
  return found.empty() || found.size() > kLongest ? std::nullopt : std::optional(found);
}

}  // namespace untwist::tflite

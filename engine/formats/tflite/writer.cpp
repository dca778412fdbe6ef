// Writes each node as an operator, in the place of the first subgraph's.
#include <algorithm>
#include <set>

#include "engine/formats/tflite/form_parts.hpp"
#include "engine/formats/tflite/forms.hpp"
#include "engine/formats/tflite/origins.hpp"
#include "engine/formats/tflite/overwrites.hpp"
#include "engine/formats/tflite/tensors.hpp"
#include "engine/formats/tflite/tflite.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/attributes.hpp"

namespace untwist {
namespace tflite {
namespace {

SharedBytes original_bytes(const Model& model) {
  return {as_chars(model.storage.original->bytes), model.storage.original->owner};
}

bool is_view(const Node& node) {
  return node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten") ||
         node.is("Identity");
}

/// A view that only drops and adds axes of size 1.
struct UnitChange {
  /// Axes of the operand, and of the result.
  Ints dropped, added;
};

std::optional<UnitChange> unit_change(const Shape& from, const Shape& to) {
  UnitChange change;
  for (std::int64_t old = 0, now = 0; old < std::ssize(from) || now < std::ssize(to);) {
    const bool has_old = old < std::ssize(from), has_new = now < std::ssize(to);
    if (has_old && has_new && from[old] == to[now]) {
      ++old, ++now;
    } else if (has_old && from[old] == 1) {
      change.dropped.push_back(old++);
    } else if (has_new && to[now] == 1) {
      change.added.push_back(now++);
    } else {
      return {};
    }
  }
  return change;
}

class GraphEncoder {
 public:
  GraphEncoder(const Graph& graph, Editor& editor)
      : graph_(graph),
        editor_(editor),
        tensors_(graph, editor),
        producers_(graph.values.size()),
        readers_(graph.values.size()),
        unsafe_(unsafe_overwrites(graph)) {
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs) {
        if (id != kNoValue) readers_[id].push_back(&node);
      }
    }
    for (const ValueId id : graph.outputs) readers_[id].push_back(nullptr);
  }

  Rope encode(const Model& model) {
    for (const Node& node : graph_.nodes) write(node);
    Ints inputs, outputs;
    for (const ValueId id : graph_.inputs) inputs.push_back(tensors_.of(id));
    for (const ValueId id : graph_.outputs) outputs.push_back(tensors_.output(id));
    return editor_.finish(inputs, outputs, model.metadata);
  }

 private:
  const TensorType& type(ValueId id) const { return graph_.values[id].type; }
  const Shape& shape(ValueId id) const {
    if (!type(id).shape)
      throw InternalError("the tensor '" + graph_.values[id].name + "' has lost its rank");
    return *type(id).shape;
  }

  void write(const Node& node) {
    const Table* source = editor_.old_operator(origin_of(node.passthrough));
    const Builtin* builtin = node.domain == kDomain ? find_builtin(node.op) : nullptr;
    if (is_verbatim(node) && source != nullptr) return write_verbatim(node, *source);
    if (node.outputs.empty() || node.outputs[0] == kNoValue || absorbed_.contains(&node)) return;
    if (node.domain == kOpaqueDomain && node.op == kStoredTensor) {
      tensors_.keep(node.outputs[0],
                    *editor_.old_tensor(origin_of(graph_.values[node.outputs[0]].passthrough)));
    } else if (builtin != nullptr) {
      if (source != nullptr &&
          builtin_name(code_of(editor_.file().model, *source)) != builtin->name)
        source = nullptr;
      write_builtin(*builtin, node, source);
    } else if (node.is("Transpose")) {
      write_transpose(node);
    } else if (is_view(node)) {
      write_view(node);
    }
    // Any other op is the arithmetic for the target of a Reshape, which write_view() does without.
    // If something does read its result, Tensors::of() says so.
  }

  /// `was` is the tensor that the op read there in the input, or -1.
  std::int64_t operand(ValueId id, std::int64_t was,
                       const std::optional<Quantization>& channels = {}) {
    if (id == kNoValue) return -1;
    if (const TensorPtr& data = tensors_.data(id))
      return tensors_.constant(id, data->dims, was, channels);
    if (was >= 0) require_same_meaning(editor_.tensor(tensors_.of(id)), *editor_.old_tensor(was));
    return tensors_.of(id);
  }

  /// `tensor`, which holds the operand `id`, or a copy of it if the op must not write over it.
  std::int64_t protect(const Node& node, ValueId id, std::int64_t tensor) {
    if (!unsafe_.contains({&node, id}) || tensors_.data(id) || !type(id).shape || shape(id).empty())
      return tensor;
    const std::int64_t copy = tensors_.add(type(id), editor_.tensor(tensor));
    const Ints sizes = with_open_sizes(shape(id));
    // More delegates take a SLICE, but it has at most five axes.
    if (sizes.size() <= 5) {
      add_movement("SLICE", {tensor, list(Ints(sizes.size(), 0)), list(sizes)}, copy);
    } else {
      add_movement("CONCATENATION", {tensor}, copy, {.attributes = {{"axis", std::int64_t{0}}}});
    }
    return copy;
  }

  void write_verbatim(const Node& node, const Table& source) {
    Ints inputs = source.ints(slots::Operator::inputs);
    Ints outputs = source.ints(slots::Operator::outputs);
    for (std::size_t k = 0; k < std::min(inputs.size(), node.inputs.size()); ++k)
      inputs[k] = protect(node, node.inputs[k], operand(node.inputs[k], inputs[k]));
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k] >= 0)
        outputs[k] = tensors_.keep(node.outputs.at(k), *editor_.old_tensor(outputs[k]));
    }
    editor_.keep_operator(source, inputs, outputs);
  }

  /// Adds one of the ops that move data. The lists that it reads are among `inputs`.
  void add_movement(std::string_view name, const Ints& inputs, std::int64_t output,
                    const Node& options = {}) {
    const Builtin& builtin = *find_builtin(name);
    const Table& data = editor_.tensor(inputs[0]);
    const Version version = version_for(builtin, dtype_of(data.number(slots::Tensor::type)),
                                        data.ints(slots::Tensor::shape).size());
    Table op = editor_.blank_operator();
    write_options(builtin, options, op);
    editor_.add_operator(std::move(op), builtin, version, nullptr, inputs, {output});
  }

  std::int64_t list(const Ints& numbers) {
    return editor_.add_list(numbers, {std::ssize(numbers)});
  }

  void write_transpose(const Node& node) {
    const ValueId from = node.inputs[0];
    const Perm perm = transpose_perm(node, shape(from).size());
    if (const TensorPtr& data = tensors_.data(from)) {
      return tensors_.fold(node.outputs[0], rearrange(*data, data->dims, perm,
                                                      with_open_sizes(shape(node.outputs[0]))));
    }
    const std::int64_t result =
        tensors_.define(node.outputs[0], after_permute(editor_.tensor(tensors_.of(from)), perm));
    add_movement("TRANSPOSE", {tensors_.of(from), list(perm)}, result);
  }

  void write_view(const Node& node) {
    const ValueId from = node.inputs[0], to = node.outputs[0];
    producers_[to] = &node;
    if (const TensorPtr& data = tensors_.data(from)) {
      return tensors_.fold(
          to, rearrange(*data, Ints{data->size()}, Perm{0}, with_open_sizes(shape(to))));
    }
    Table like = editor_.tensor(tensors_.of(from));
    if (!node.is("Identity")) like = after_view(std::move(like), shape(from), shape(to));
    const std::int64_t result = tensors_.define(to, like);
    // The input's own target may leave a size open that its shapes do not.
    const TensorPtr given = node.is("Reshape") && origin_of(node.passthrough) >= 0
                                ? graph_.values[node.inputs[1]].constant
                                : nullptr;
    if (given) return reshape(tensors_.of(from), to_ints(*given), result);
    view(from, type(to), result);
  }

  void reshape(std::int64_t tensor, const Ints& target, std::int64_t result) {
    // A list with no elements has no buffer, and so would not count as a constant.
    add_movement("RESHAPE", target.empty() ? Ints{tensor} : Ints{tensor, list(target)}, result,
                 {.attributes = {{"new_shape", target}}});
  }

  /// RESHAPE leaves at most one size open, so with more it takes other ops.
  void view(ValueId from, const TensorType& to, std::int64_t result) {
    std::int64_t tensor = tensors_.of(from);
    if (to.shape && std::ranges::count(with_open_sizes(*to.shape), -1) <= 1)
      return reshape(tensor, with_open_sizes(*to.shape), result);
    const Table like = editor_.tensor(tensor);
    if (to.shape == type(from).shape) {
      const Dim rank = to.shape ? std::ssize(*to.shape) : 1;
      const std::int64_t sizes = tensors_.add({DType::i32, Shape{rank}}, editor_.blank_tensor());
      add_movement("SHAPE", {tensor}, sizes,
                   {.attributes = {{"out_type", std::int64_t{tensor_type(DType::i32)}}}});
      return add_movement("RESHAPE", {tensor, sizes}, result);
    }
    Shape sizes = shape(from);
    const std::optional<UnitChange> change = unit_change(sizes, *to.shape);
    if (!change)
      throw InputError("a rule has made a Reshape with more open sizes than TFLite can state");
    Perm kept = count_up(0, std::ssize(sizes));
    std::erase_if(
        kept, [&](std::int64_t axis) { return std::ranges::binary_search(change->dropped, axis); });
    if (change->added.size() == change->dropped.size()) {
      for (std::size_t k = 0; k < change->added.size(); ++k)
        kept.insert(kept.begin() + change->added[k], change->dropped[k]);
      return add_movement("TRANSPOSE", {tensor, list(kept)}, result);
    }
    const auto step = [&](std::string_view op, const Ints& inputs, const Node& options) {
      tensor = sizes == *to.shape ? result : tensors_.add({to.dtype, sizes}, like);
      add_movement(op, inputs, tensor, options);
    };
    if (!change->dropped.empty()) {
      for (std::size_t k = change->dropped.size(); k-- > 0;)
        sizes.erase(sizes.begin() + change->dropped[k]);
      step("SQUEEZE", {tensor}, {.attributes = {{"squeeze_dims", change->dropped}}});
    }
    for (const std::int64_t axis : change->added) {
      sizes.insert(sizes.begin() + axis, Dim(1));
      step("EXPAND_DIMS", {tensor, list({axis})}, {});
    }
  }

  /// An operand of PACK, which in the graph has the new axis already.
  std::int64_t packed_operand(ValueId id, std::int64_t axis, std::int64_t was) {
    TensorType wanted = type(id);
    wanted.shape->erase(wanted.shape->begin() + axis_index(axis, shape(id).size()));
    if (tensors_.data(id)) return tensors_.constant(id, with_open_sizes(*wanted.shape), was);
    const ValueId before = producers_[id] != nullptr ? producers_[id]->inputs[0] : id;
    if (type(before) == wanted) return operand(before, was);
    const std::int64_t result = tensors_.add(wanted, editor_.tensor(operand(id, was)));
    view(is_static(*wanted.shape) ? before : id, wanted, result);
    return result;
  }

  /// FULLY_CONNECTED flattens its operand into rows by itself, unless it keeps the axes.
  ValueId dense_operand(const Node& node) const {
    const ValueId id = node.inputs[0];
    const Node* view = producers_[id];
    if (view == nullptr || node.int_or("keep_num_dims", 0) != 0 || tensors_.data(id)) return id;
    const Shape& before = shape(view->inputs[0]);
    const bool was_folded = view->passthrough == node.passthrough;
    return was_folded || (view->passthrough.empty() && !before.empty() &&
                          before.back() == shape(id).back())
               ? view->inputs[0]
               : id;
  }

  /// Null unless a view is all that reads the node's result.
  const Node* view_after(const Node& node) const {
    const std::vector<const Node*>& readers = readers_[node.outputs[0]];
    return readers.size() == 1 && readers[0] != nullptr && is_view(*readers[0]) ? readers[0]
                                                                                : nullptr;
  }

  /// XNNPACK takes dequantised weights for fixed ones only if no op lies between, so a view of them
  /// is put on the stored numbers. Returns the sizes of those.
  Ints absorb_into_weights(Node& dequantize) {
    const Node* view = view_after(dequantize);
    const Shape& from = shape(dequantize.inputs[0]);
    if (view == nullptr) return with_open_sizes(from);
    const Shape& to = shape(view->outputs[0]);
    if (dequantize.inputs.size() > 1) {
      const std::int64_t axis = axis_after_view(from, to, dequantize.int_or("axis", 0));
      if (axis < 0) return with_open_sizes(from);
      dequantize.set("axis", axis);
    }
    dequantize.outputs = view->outputs;
    absorbed_.insert(view);
    return with_open_sizes(to);
  }

  /// A STRIDED_SLICE that dropped axes in the input does so again, in the place of the view after
  /// it.
  void absorb_view(Node& slice) {
    const Node* view = view_after(slice);
    if (slice.find("shrinks") == nullptr || view == nullptr) return;
    const ValueId result = view->outputs[0];
    const auto change = unit_change(shape(slice.outputs[0]), shape(result));
    const Ints steps = ints_or(slice, "strides", {});
    if (!change || !change->added.empty() || std::ranges::count(steps, 1) != std::ssize(steps))
      return;
    std::int64_t mask = 0;
    for (const std::int64_t axis : change->dropped) mask |= std::int64_t{1} << axis % 32;
    slice.set("shrink_axis_mask", mask);
    slice.outputs[0] = result;
    absorbed_.insert(view);
  }

  /// The per-channel parameters of input `k`, which have followed its channels.
  std::optional<Quantization> channel_parameters(const Builtin& builtin, const Node& node, int k,
                                                 std::int64_t was) const {
    if (was < 0 || node.input(k) == kNoValue) return {};
    Quantization parameters = quantization_of(*editor_.old_tensor(was));
    if (!parameters.is_per_axis()) return {};
    const std::size_t place = parameter_place(builtin, k);
    const auto data = [&](std::size_t input) {
      return node.input(input) == kNoValue ? nullptr : tensors_.data(node.inputs[input]);
    };
    if (!data(place) || !tensors_.data(node.inputs[k]))
      throw InternalError("per-channel weights are no longer constant");
    const std::vector<double> scales = to_doubles(*data(place));
    parameters.scales.assign(scales.begin(), scales.end());
    if (data(place + 1)) parameters.zero_points = to_ints(*data(place + 1));
    if (k == 0) parameters.axis = node.int_or("axis", 0);
    if (k == 1) parameters.axis = channel_axis(builtin.form, node, graph_);
    return parameters;
  }

  std::int64_t list_operand(const Node& node, std::string_view name) {
    if (name == "axis") return editor_.add_list({node.int_or(name, 0)}, {});
    const Ints numbers = ints_or(node, name, {});
    return name == "pads" ? editor_.add_list(numbers, {std::ssize(numbers) / 2, 2}) : list(numbers);
  }

  /// What the results of a new op are like. Unless it states a scale, it keeps its operand's.
  Table like_attributes(const Node& node, std::int64_t operand) const {
    Table like = editor_.blank_tensor();
    if (const auto* scale = node.get<float>("scale")) {
      set_quantization(like, {{*scale}, {node.int_or("zero_point", 0)}});
    } else if (type(node.inputs[0]).dtype == type(node.outputs[0]).dtype && operand >= 0) {
      const Quantization given = quantization_of(editor_.tensor(operand));
      if (given.scales.size() == 1) set_quantization(like, given);
    }
    return like;
  }

  void write_builtin(const Builtin& builtin, const Node& given, const Table* source) {
    Node node = to_file_form(builtin.form, given, graph_);
    if (builtin.form == Form::dense) node.inputs[0] = dense_operand(node);
    if (builtin.form == Form::strided_slice) absorb_view(node);
    Ints inputs = source != nullptr ? source->ints(slots::Operator::inputs)
                                    : Ints(operand_count(builtin, node), -1);
    const auto operands = operands_of(builtin, inputs.size());
    if (!operands)
      throw InputError("a rule has made a " + node.op + " with the wrong number of operands");
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const auto [place, name] = (*operands)[k];
      if (place < 0) {
        inputs[k] = list_operand(node, name);
      } else if (builtin.name == "DEQUANTIZE" && tensors_.data(node.inputs[0])) {
        const Ints sizes = absorb_into_weights(node);
        inputs[k] = tensors_.constant(node.inputs[0], sizes, inputs[k],
                                      channel_parameters(builtin, node, 0, inputs[k]));
      } else if (builtin.form == Form::pack) {
        inputs[k] = packed_operand(node.inputs.at(place), node.int_or("axis", 0), inputs[k]);
      } else {
        inputs[k] = operand(node.input(place), inputs[k],
                            channel_parameters(builtin, node, place, inputs[k]));
        inputs[k] = protect(given, node.input(place), inputs[k]);
      }
    }
    const std::int64_t data =
        inputs.at(std::ranges::find(*operands, 0, &Operand::input) - operands->begin());
    Ints outputs;
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      const Table* was = source != nullptr
                             ? editor_.old_tensor(source->ints(slots::Operator::outputs).at(k))
                             : nullptr;
      outputs.push_back(
          tensors_.define(node.outputs[k], was != nullptr ? *was : like_attributes(node, data)));
    }
    std::size_t rank = 0;
    for (const ValueId id : given.inputs)
      rank = std::max(rank, id == kNoValue ? 0 : shape(id).size());
    Table op = source != nullptr ? *source : editor_.blank_operator();
    write_options(builtin, node, op);
    editor_.add_operator(std::move(op), builtin,
                         version_for(builtin, type(given.inputs[0]).dtype, rank), source, inputs,
                         outputs);
  }

  /// Of an op that has no source: all of the node's, or else all that the op takes.
  static std::size_t operand_count(const Builtin& builtin, const Node& node) {
    return builtin.operands == "*" ? node.inputs.size()
                                   : std::ranges::count(builtin.operands, ' ') + 1;
  }

  const Graph& graph_;
  Editor& editor_;
  Tensors tensors_;
  /// By ValueId: the view that gives it, if one does; and its readers, with null for the caller.
  std::vector<const Node*> producers_;
  std::vector<std::vector<const Node*>> readers_;
  /// Views that the op before them has taken over.
  std::set<const Node*> absorbed_;
  std::set<std::pair<const Node*, ValueId>> unsafe_;
};

}  // namespace
}  // namespace tflite

std::string why_frozen(const Model& model) {
  if (!model.storage.original) return {};
  return tflite::why_frozen(tflite::parse_file(tflite::original_bytes(model)));
}

Rope encode_tflite(const Model& model) {
  Rope content;
  if (tflite::is_as_read(model)) {
    content.append(tflite::original_bytes(model));
    return content;
  }
  if (const std::string why = why_frozen(model); !why.empty()) {
    throw UsageError("this TFLite model cannot be changed: " + why);
  }
  tflite::Editor editor(tflite::original_bytes(model));
  return tflite::GraphEncoder(model.graph, editor).encode(model);
}

}  // namespace untwist

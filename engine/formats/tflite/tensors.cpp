#include "engine/formats/tflite/tensors.hpp"

#include <algorithm>

#include "engine/formats/reading.hpp"
#include "engine/formats/tflite/origins.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::tflite {
namespace {

void set_axis(Table& tensor, std::int64_t axis) {
  tensor.edit(slots::Tensor::quantization)[0].set(
      slots::QuantizationParameters::quantized_dimension, axis);
}

/// The axis of a per-axis quantisation, or -1. `rank` is the tensor's.
std::int64_t axis_to_follow(const Table& tensor, std::size_t rank) {
  const Quantization parameters = quantization_of(tensor);
  const bool has_axis = parameters.axis >= 0 && parameters.axis < static_cast<std::int64_t>(rank);
  if (parameters.is_special || (parameters.is_per_axis() && !has_axis)) {
    throw UsageError("the quantisation of " + quote(tensor.bytes(slots::Tensor::name)) +
                     " cannot follow a new order");
  }
  return parameters.is_per_axis() ? parameters.axis : -1;
}

}  // namespace

void set_quantization(Table& tensor, const Quantization& parameters) {
  using Slots = slots::QuantizationParameters;
  tensor.erase(slots::Tensor::quantization);
  if (parameters.scales.empty()) return;
  Table& stored = tensor.add(slots::Tensor::quantization);
  stored.set_bytes(Slots::scale,
                   std::string(as_chars(std::as_bytes(std::span(parameters.scales)))));
  stored.set_bytes(Slots::zero_point,
                   std::string(as_chars(std::as_bytes(std::span(parameters.zero_points)))));
  if (parameters.axis != 0) set_axis(tensor, parameters.axis);
}

Table after_permute(Table tensor, const Perm& perm) {
  if (const std::int64_t axis = axis_to_follow(tensor, perm.size()); axis >= 0)
    set_axis(tensor, inverted(perm)[axis]);
  return tensor;
}

std::int64_t axis_after_view(const Shape& from, const Shape& to, std::int64_t axis) {
  const auto before = element_count(std::span(from).first(axis));
  for (std::int64_t k = 0; k < std::ssize(to); ++k) {
    if (to[k] == from[axis] && element_count(std::span(to).first(k)) == before) return k;
  }
  return -1;
}

Table after_view(Table tensor, const Shape& from, const Shape& to) {
  const std::int64_t axis = axis_to_follow(tensor, from.size());
  if (axis < 0) return tensor;
  if (const std::int64_t moved = axis_after_view(from, to, axis); moved >= 0) {
    set_axis(tensor, moved);
    return tensor;
  }
  throw UsageError("the quantisation of " + quote(tensor.bytes(slots::Tensor::name)) +
                   " cannot follow a new shape");
}

void require_same_meaning(const Table& found, const Table& wanted) {
  const Quantization parameters = quantization_of(found);
  if (parameters.is_special || parameters == quantization_of(wanted)) return;
  throw InputError("a rule has put " + quote(found.bytes(slots::Tensor::name)) +
                   " in the place of " + quote(wanted.bytes(slots::Tensor::name)) +
                   ", which is quantised otherwise");
}

Tensors::Tensors(const Graph& graph, Editor& editor)
    : graph_(graph), editor_(editor), tensors_(graph.values.size(), -1) {
  for (const GraphValue& value : graph.values) {
    data_.push_back(value.constant);
    if (!value.is_redeclared()) learn_examples(value);
  }
  for (const ValueId input : graph.inputs) {
    const GraphValue& value = graph.values[input];
    const Table* old = editor.old_tensor(origin_of(value.passthrough));
    if (old == nullptr)
      throw UsageError("the input " + quote(value.name) + " is not one of the TFLite file's");
    Table like = *old;
    if (value.is_redeclared()) {
      // The order takes each size of the old shape to the new one.
      const Ints sizes = old->ints(slots::Tensor::shape);
      like = after_permute(like, value.new_order);
      for (std::size_t k = 0; k < sizes.size(); ++k) {
        const Dim& size = (*value.type.shape)[k];
        if (!size.is_static()) examples_.try_emplace(size.symbols()[0], sizes[value.new_order[k]]);
      }
    }
    keep(input, like);
  }
}

void Tensors::learn_examples(const GraphValue& value) {
  const Table* old = editor_.old_tensor(origin_of(value.passthrough));
  if (old == nullptr || !value.type.shape || is_static(*value.type.shape)) return;
  const Ints sizes = old->ints(slots::Tensor::shape);
  for (std::size_t k = 0; k < std::min(sizes.size(), value.type.shape->size()); ++k) {
    const Dim& size = (*value.type.shape)[k];
    if (size.symbols().size() == 1 && sizes[k] >= size.coefficient()) {
      examples_.try_emplace(size.symbols()[0], sizes[k] / size.coefficient());
    }
  }
}

Table Tensors::shaped(const TensorType& type, Table like) {
  if (type.dtype != DType::unknown) like.set(slots::Tensor::type, tensor_type(type.dtype));
  like.set(slots::Tensor::buffer, editor_.buffer_for({}));
  if (!type.shape) return like;
  Ints sizes, signature;
  for (const Dim& size : *type.shape) {
    std::uint64_t example = size.coefficient();
    for (const Symbol symbol : size.symbols())
      example *= examples_.try_emplace(symbol, 1).first->second;
    if (size.is_static() && example > INT32_MAX)
      throw OutputError("a size passes the 32 bits that TFLite has");
    sizes.push_back(static_cast<std::int64_t>(std::min<std::uint64_t>(example, INT32_MAX)));
    signature.push_back(size.is_static() ? sizes.back() : -1);
  }
  like.set_ints(slots::Tensor::shape, sizes);
  // One scale may come with an axis of size 1, and LiteRT checks that the tensor has that axis.
  if (const Table* stored = like.table(slots::Tensor::quantization)) {
    const std::int64_t axis = stored->number(slots::QuantizationParameters::quantized_dimension);
    const bool is_gone = axis >= std::ssize(sizes) || (axis > 0 && sizes[axis] != 1);
    if (is_gone && quantization_of(like).scales.size() == 1) set_axis(like, 0);
  }
  like.erase(slots::Tensor::shape_signature);
  if (signature != sizes) like.set_ints(slots::Tensor::shape_signature, signature);
  like.set(slots::Tensor::has_rank, 1);
  return like;
}

std::int64_t Tensors::of(ValueId value) const {
  if (tensors_[value] >= 0) return tensors_[value];
  throw InputError("no TFLite op computes " + quote(graph_.values[value].name) +
                   "; a rule has made an op that TFLite lacks");
}

std::int64_t Tensors::add(const TensorType& type, const Table& like) {
  return editor_.add_tensor(shaped(type, like), {});
}

std::int64_t Tensors::define(ValueId id, const Table& like) {
  const std::int64_t index = keep(id, like);
  // Some converters leave a sample in a result's buffer. Most kernels cannot write to such a
  // tensor.
  if (!buffer_data(editor_.file().model, editor_.tensor(index).number(slots::Tensor::buffer))
           .view.empty()) {
    Table tensor = editor_.tensor(index);
    tensor.set(slots::Tensor::buffer, editor_.buffer_for({}));
    editor_.replace_tensor(index, std::move(tensor));
  }
  return index;
}

std::int64_t Tensors::keep(ValueId id, const Table& like) {
  const GraphValue& value = graph_.values[id];
  const std::int64_t origin = origin_of(value.passthrough);
  const Table* old = editor_.old_tensor(origin);
  if (old == nullptr || !taken_.try_emplace(origin, id).second) {
    return tensors_[id] = editor_.add_tensor(shaped(value.type, like), value.name);
  }
  if (value.is_redeclared()) {
    Table tensor = shaped(value.type, like);
    tensor.set_bytes(slots::Tensor::name, value.name);
    editor_.replace_tensor(origin, std::move(tensor));
  } else {
    require_same_meaning(like, *old);
  }
  return tensors_[id] = origin;
}

std::int64_t Tensors::constant(ValueId id, const Ints& sizes, std::int64_t was,
                               const std::optional<Quantization>& channels) {
  const Tensor& data = *data_[id];
  if (was < 0) was = origin_of(graph_.values[id].passthrough);
  const Table* old = editor_.old_tensor(was);
  Table tensor = old != nullptr ? *old : editor_.blank_tensor();
  const std::int64_t old_buffer = tensor.number(slots::Tensor::buffer);
  const bool is_requantised = channels && *channels != quantization_of(tensor);
  const std::string_view old_bytes = buffer_data(editor_.file().model, old_buffer).view;
  const bool has_old_bytes = old_bytes.size() == data.bytes.size() &&
                             (old_bytes.empty() || old_bytes.data() == as_chars(data.bytes).data());
  if (old != nullptr && has_old_bytes && !is_requantised &&
      old->ints(slots::Tensor::shape) == sizes)
    return was;

  if (is_requantised) set_quantization(tensor, *channels);
  std::vector<std::int64_t>& made = constants_[{id, was, sizes}];
  for (const std::int64_t earlier : made) {
    if (quantization_of(editor_.tensor(earlier)) == quantization_of(tensor)) return earlier;
  }
  tensor = shaped({data.dtype, Shape(sizes.begin(), sizes.end())}, std::move(tensor));
  tensor.set(slots::Tensor::buffer,
             editor_.buffer_for({as_chars(data.bytes), data.owner}, old_buffer));
  return made.emplace_back(editor_.add_tensor(std::move(tensor), graph_.values[id].name));
}

std::int64_t Tensors::output(ValueId id) {
  if (tensors_[id] >= 0 || !data_[id]) return of(id);
  // The signatures know an output by its number, so that tensor itself becomes the constant.
  const GraphValue& value = graph_.values[id];
  const Table* old = editor_.old_tensor(origin_of(value.passthrough));
  if (old == nullptr) return tensors_[id] = constant(id, data_[id]->dims, -1);
  Table tensor =
      shaped(value.type, value.is_redeclared() ? after_permute(*old, value.new_order) : *old);
  tensor.set(slots::Tensor::buffer,
             editor_.buffer_for({as_chars(data_[id]->bytes), data_[id]->owner}));
  editor_.replace_tensor(origin_of(value.passthrough), std::move(tensor));
  return tensors_[id] = origin_of(value.passthrough);
}

}  // namespace untwist::tflite

// The shapes of the standard ops whose kinds do not give them. An op that is not here, and whose
// row is a wall, gets its declared type.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/tensor/inference/subject.hpp"

namespace untwist::inference {
namespace {

void same(const Subject& subject) { subject.copy_shape(0, 0); }

DType type_or(const Subject& subject, std::string_view attribute, DType fallback) {
  return numbered_type(subject.node.int_or(attribute, static_cast<std::int64_t>(fallback)));
}

/// The size that a one-element operand holds.
Dim size_in(const Subject& subject, std::size_t k) {
  const Elements* known = subject.elements(k);
  return known != nullptr && known->size() == 1 ? subject.sizes.as_size(known->front()) : kUnknown;
}

Dim positive(const Subject& subject, std::string_view attribute, std::int64_t fallback = 0) {
  const std::int64_t number = subject.node.int_or(attribute, fallback);
  require(number > 0, "'" + std::string(attribute) + "' must be positive");
  return number;
}

/// A size that was computed in floats.
Dim whole_size(double size) {
  require(size >= 0 && size < 0x1p62, "a size is negative or overflows");
  return static_cast<std::int64_t>(size);
}

void shape_of(const Subject& subject) {
  if (subject.shape(0) == nullptr) return subject.set(0, Shape{kUnknown});
  const auto [first, end] = shape_range(subject.node, subject.shape(0)->size());
  subject.set(0, Shape{static_cast<std::int64_t>(end - first)});
}

void constant(const Subject& subject) {
  const auto* value = subject.node.get<TensorPtr>("value");
  if (value != nullptr) subject.results[0] = TensorType::of(**value);
}

void constant_of_shape(const Subject& subject) {
  const auto* value = subject.node.get<TensorPtr>("value");
  subject.results[0] = {value == nullptr ? DType::f32 : (*value)->dtype, subject.as_shape(0)};
}

void range(const Subject& subject) {
  subject.set(0, Shape{kUnknown});
  for (std::size_t k = 0; k < 3; ++k) {
    if (subject.length(k) != 1) return;
  }
  if (subject.elements(0) && subject.elements(1) && subject.ints(2) &&
      is_integer(subject.results[0].dtype)) {
    const Dim start = subject.elements(0)->front();
    const Dim limit = subject.elements(1)->front();
    const std::int64_t delta = subject.ints(2)->front();
    if (start.is_static() && limit.is_static()) {
      subject.set(0, Shape{range_length(start.coefficient(), limit.coefficient(), delta)});
    } else if (delta > 0 && subject.sizes.at_most(start, limit)) {
      const Dim distance = subject.sizes.subtract(limit, start);
      subject.set(0,
                  {subject.sizes.as_size(subject.sizes.floor_divide(distance, delta - 1, delta))});
    } else {
      subject.set(0, {subject.sizes.derived("range", {start, limit, delta})});
    }
  } else if (subject.data(0) && subject.data(1) && subject.data(2)) {
    const auto number = [&](std::size_t k) { return to_doubles(*subject.data(k))[0]; };
    const double steps = (number(1) - number(0)) / number(2);
    // Runtimes round this quotient differently.
    if (steps == std::round(steps) ||
        std::abs(steps - std::round(steps)) > 1e-5 * std::abs(steps)) {
      subject.set(0, {whole_size(std::max(std::ceil(steps), 0.0))});
    }
  }
}

Dim scaled_size(const Subject& subject, const Dim& size, double scale) {
  require(scale > 0 && scale < 0x1p31, "a scale is out of range");
  if (scale == std::floor(scale)) return subject.sizes.multiply(size, whole_size(scale));
  if (!size.is_static())
    return subject.sizes.derived("scale", {size, std::bit_cast<std::int64_t>(scale)});
  return whole_size(static_cast<float>(size.coefficient()) * static_cast<float>(scale));
}

void resize_to_sizes(const Subject& subject, const Ints& axes, Shape& shape) {
  Shape from;
  for (const std::int64_t axis : axes) from.push_back(shape[axis]);
  Shape to = subject.as_shape(3).value_or(Shape(axes.size(), kUnknown));
  require(to.size() == axes.size(), "there must be one size for each axis");
  if (string_or(subject.node, "keep_aspect_ratio_policy", "stretch") != "stretch") {
    const bool known = is_static(from) && subject.ints(3);
    const auto scale =
        known ? common_scale(subject.node, *static_ints(from), *subject.ints(3)) : std::nullopt;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      to[k] = scale ? whole_size(std::round(*scale * from[k].coefficient())) : kUnknown;
    }
  }
  for (std::size_t k = 0; k < axes.size(); ++k) shape[axes[k]] = to[k];
}

void resize(const Subject& subject) {
  const std::size_t at = subject.node.inputs.size() > 2 ? 2 : 1;
  std::vector<double> scales;
  if (const auto* given = subject.node.get<std::vector<float>>("scales")) {
    scales.assign(given->begin(), given->end());
  } else if (const TensorPtr data = subject.data(at)) {
    scales = to_doubles(*data);
  }
  const bool has_sizes = subject.has(3) && subject.length(3) != 0;
  const std::size_t count = has_sizes ? subject.length(3).value_or(0) : scales.size();
  if (subject.shape(0) == nullptr && (count == 0 || subject.node.find("axes") != nullptr)) return;
  Shape shape = subject.shape(0) != nullptr ? *subject.shape(0) : subject.shape(0, count);
  Ints axes = ints_or(subject.node, "axes", count_up(0, std::ssize(shape)));
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_index(axis, shape.size()));
  if (has_sizes) {
    resize_to_sizes(subject, axes, shape);
  } else {
    require(scales.empty() || scales.size() == axes.size(),
            "there must be one scale for each axis");
    // Runtimes differ on whether a crop counts towards the size.
    const bool crops =
        string_or(subject.node, "coordinate_transformation_mode", "") == "tf_crop_and_resize";
    const Shape from = shape;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      shape[axes[k]] =
          scales.empty() || crops ? kUnknown : scaled_size(subject, from[axes[k]], scales[k]);
    }
  }
  subject.set(0, std::move(shape));
}

void move_blocks(const Subject& subject) {
  Shape shape = subject.shape(0, 4);
  const Dim block = positive(subject, "blocksize");
  const bool to_space = subject.row.is_like("DepthToSpace");
  for (std::size_t k = 1; k < 4; ++k) {
    const Dim factor = k == 1 ? subject.sizes.multiply(block, block) : block;
    shape[k] = (k == 1) == to_space ? subject.sizes.divide_exactly(shape[k], factor)
                                    : subject.sizes.multiply(shape[k], factor);
  }
  subject.set(0, std::move(shape));
}

void top_k(const Subject& subject) {
  subject.set(1, DType::i64);
  const auto axes = subject.axes();
  if (!axes) return;
  Shape shape = *subject.shape(0);
  shape[axes->front()] =
      subject.has(1) ? size_in(subject, 1) : subject.sizes.as_size(subject.node.int_or("k", -1));
  subject.sizes.settle(shape);
  subject.set(0, shape);
  subject.set(1, shape);
}

void gather_nd(const Subject& subject) {
  const Shape* data = subject.shape(0);
  const Shape* indices = subject.shape(1);
  if (data == nullptr || indices == nullptr) return;
  require(!indices->empty(), "the indices cannot be a scalar");
  if (!indices->back().is_static()) return;
  const std::int64_t batch = subject.node.int_or("batch_dims", 0);
  require(batch >= 0 && indices->back().coefficient() <= std::ssize(*data) - batch,
          "the indices name more axes than the data has");
  Shape shape(indices->begin(), indices->end() - 1);
  shape.insert(shape.end(), data->begin() + batch + indices->back().coefficient(), data->end());
  subject.set(0, std::move(shape));
}

void one_hot(const Subject& subject) {
  subject.set(0, subject.operand(2).type.dtype);
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  const TensorPtr depth = subject.length(1) == 1 ? subject.data(1) : nullptr;
  shape.insert(shape.begin() + axis_index(subject.node.int_or("axis", -1), shape.size() + 1),
               depth ? whole_size(to_doubles(*depth)[0]) : size_in(subject, 1));
  subject.set(0, std::move(shape));
}

void non_zero(const Subject& subject) {
  const bool ranked = subject.shape(0) != nullptr && !subject.shape(0)->empty();
  subject.results[0] = {DType::i64,
                        Shape{ranked ? std::ssize(*subject.shape(0)) : kUnknown, kUnknown}};
}

void unique(const Subject& subject) {
  for (std::size_t k = 1; k < subject.results.size(); ++k) {
    subject.results[k] = {DType::i64, Shape{kUnknown}};
  }
  if (subject.node.find("axis") == nullptr) return subject.set(0, Shape{kUnknown});
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  shape[axis_index(subject.node.int_or("axis", 0), shape.size())] = kUnknown;
  subject.set(0, std::move(shape));
}

void compress(const Subject& subject) {
  if (subject.node.find("axis") == nullptr) return subject.set(0, Shape{kUnknown});
  rule_for(OpKind::along)(subject);
}

void center_crop_pad(const Subject& subject) {
  const auto axes = subject.axes();
  const auto sizes = subject.as_shape(1);
  if (!axes || !sizes) return rule_for(OpKind::along)(subject);
  require(axes->size() == sizes->size(), "there must be one size for each axis");
  Shape shape = *subject.shape(0);
  for (std::size_t k = 0; k < axes->size(); ++k) shape[(*axes)[k]] = (*sizes)[k];
  subject.set(0, std::move(shape));
}

void einsum(const Subject& subject) {
  std::vector<std::size_t> ranks;
  for (std::size_t k = 0; k < subject.node.inputs.size(); ++k) {
    if (subject.shape(k) == nullptr) return;
    ranks.push_back(subject.shape(k)->size());
  }
  const Einsum equation = read_einsum(subject.node, ranks);
  Shape shape(equation.result.size(), 1);
  for (std::size_t k = 0; k < ranks.size(); ++k) {
    for (std::size_t axis = 0; axis < ranks[k]; ++axis) {
      const auto found = std::ranges::find(equation.result, equation.operands[k][axis]);
      if (found == equation.result.end()) continue;
      Dim& size = shape[found - equation.result.begin()];
      size = subject.sizes.broadcast(size, (*subject.shape(k))[axis]);
    }
  }
  subject.set(0, std::move(shape));
}

void recurrent(const Subject& subject) {
  const Shape& x = subject.shape(0, 3);
  const Dim hidden = subject.node.find("hidden_size") != nullptr ? positive(subject, "hidden_size")
                                                                 : subject.shape(2, 3)[2];
  const Dim ways = string_or(subject.node, "direction", "") == "bidirectional" ? 2 : 1;
  const bool batch_first = subject.node.int_or("layout", 0) != 0;
  subject.set(0, batch_first ? Shape{x[0], x[1], ways, hidden} : Shape{x[0], ways, x[1], hidden});
  for (const std::size_t k : {1, 2}) {
    subject.set(k, batch_first ? Shape{x[0], ways, hidden} : Shape{ways, x[1], hidden});
  }
}

void attention(const Subject& subject) {
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  require(shape.size() == 3 || shape.size() == 4, "the query must have rank 3 or 4");
  shape.back() = subject.shape(2, shape.size()).back();
  if (shape.size() == 3) {
    const Dim head = subject.sizes.divide_exactly(shape.back(), positive(subject, "kv_num_heads"));
    shape.back() = subject.sizes.multiply(head, positive(subject, "q_num_heads"));
  }
  subject.set(0, std::move(shape));
  for (const std::size_t k : {1, 2, 3}) subject.set(k, Shape(4, kUnknown));
  subject.set(2, subject.operand(2).type.dtype);
}

void grid_sample(const Subject& subject) {
  const Shape* known = subject.shape(0) != nullptr ? subject.shape(0) : subject.shape(1);
  if (known == nullptr) return;
  require(known->size() >= 3, "the data needs a batch, a channel and a spatial axis");
  Shape shape = subject.shape(0, known->size());
  std::copy_n(subject.shape(1, shape.size()).begin() + 1, shape.size() - 2, shape.begin() + 2);
  subject.set(0, std::move(shape));
}

void roi_pool(const Subject& subject) {
  const Ints size =
      ints_or(subject.node, "pooled_shape",
              {subject.node.int_or("output_height", 1), subject.node.int_or("output_width", 1)});
  require(size.size() == 2, "'pooled_shape' must have two entries");
  subject.set(0, {subject.shape(1, 2)[0], subject.shape(0, 4)[1], subject.sizes.as_size(size[0]),
                  subject.sizes.as_size(size[1])});
}

void max_unpool(const Subject& subject) {
  if (subject.has(2)) {
    subject.results[0].shape = subject.as_shape(2);
    return;
  }
  const auto windows = read_windows(subject.node, ints_or(subject.node, "kernel_shape", {}));
  Shape shape = subject.shape(0, windows.size() + 2);
  for (std::size_t k = 0; k < windows.size(); ++k) {
    const Window& window = windows[k];
    shape[k + 2] =
        subject.sizes.as_size(subject.sizes.add(subject.sizes.multiply(shape[k + 2], window.stride),
                                                window.growth() - window.before - window.after));
  }
  subject.set(0, std::move(shape));
}

void col2im(const Subject& subject) {
  auto shape = subject.as_shape(1);
  if (!shape) return;
  const Shape& data = subject.shape(0, 3);
  const auto block = subject.ints(2) ? subject.as_shape(2) : std::nullopt;
  shape->insert(shape->begin(), {data[0], block ? subject.sizes.divide_exactly(
                                                      data[1], subject.sizes.product(*block))
                                                : kUnknown});
  subject.set(0, std::move(*shape));
}

void affine_grid(const Subject& subject) {
  auto shape = subject.as_shape(1);
  if (!shape || shape->size() < 3) return;
  shape->erase(shape->begin() + 1);
  shape->emplace_back(std::ssize(*shape) - 1);
  subject.set(0, std::move(*shape));
}

void global_lp_pool(const Subject& subject) {
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  for (std::size_t k = 2; k < shape.size(); ++k) shape[k] = 1;
  subject.set(0, std::move(shape));
}

void det(const Subject& subject) {
  const Shape* data = subject.shape(0);
  if (data != nullptr && data->size() >= 2) subject.set(0, Shape(data->begin(), data->end() - 2));
}

void dft(const Subject& subject) {
  if (subject.shape(0) == nullptr || subject.shape(0)->size() < 2) return;
  Shape shape(subject.shape(0)->size(), kUnknown);
  // The axis is never the last, and its default depends on the opset.
  const auto given = subject.has(2) ? subject.ints(2) : std::optional<Ints>{};
  if ((given && given->size() == 1) || subject.node.find("axis") != nullptr) {
    shape = *subject.shape(0);
    shape[axis_index(given ? given->front() : subject.node.int_or("axis", 0), shape.size())] =
        kUnknown;
  }
  const bool is_real =
      subject.node.int_or("inverse", 0) != 0 && subject.node.int_or("onesided", 0) != 0;
  shape.back() = is_real ? kUnknown : 2;
  subject.set(0, std::move(shape));
}

/// The standard asks for a signal of rank 3, but PyTorch exports, and runtimes take, rank 2.
void stft(const Subject& subject) {
  const Shape* signal = subject.shape(0);
  subject.set(0, {signal == nullptr || signal->empty() ? kUnknown : signal->front(), kUnknown,
                  kUnknown, 2});
}

void loss(const Subject& subject) {
  subject.copy_shape(1, 0);
  if (string_or(subject.node, "reduction", "mean") == "none") return subject.copy_shape(0, 1);
  subject.set(0, Shape{});
}

void window(const Subject& subject) {
  subject.results[0] = {type_or(subject, "output_datatype", DType::f32),
                        Shape{size_in(subject, 0)}};
}

void like(const Subject& subject) {
  same(subject);
  subject.set(0, type_or(subject, "dtype", subject.results[0].dtype));
}

void random(const Subject& subject) {
  Shape shape;
  for (const std::int64_t size : ints_or(subject.node, "shape", {})) {
    shape.push_back(subject.sizes.as_size(size));
  }
  subject.results[0] = {type_or(subject, "dtype", DType::f32), std::move(shape)};
}

void multinomial(const Subject& subject) {
  subject.results[0] = {type_or(subject, "dtype", DType::i32),
                        Shape{subject.shape(0, 2)[0], positive(subject, "sample_size", 1)}};
}

void dropout(const Subject& subject) {
  infer_broadcast(subject);
  // Before opset 10 the mask has the data's type by the schema, and is boolean by its text.
  subject.set(1, subject.row.since >= 10 ? DType::boolean : DType::unknown);
}

void dynamic_quantize(const Subject& subject) {
  same(subject);
  for (const std::size_t k : {1, 2}) subject.set(k, Shape{});
  subject.set(1, DType::f32);
}

void non_max_suppression(const Subject& subject) {
  subject.results[0] = {DType::i64, Shape{kUnknown, 3}};
}

}  // namespace

Rule rule_for(std::string_view op) {
  using Entry = std::pair<std::string_view, Rule>;
  static constexpr auto kRules = std::to_array<Entry>({
      {"AffineGrid", affine_grid},
      {"Attention", attention},
      {"Bernoulli", like},
      {"BlackmanWindow", window},
      {"CenterCropPad", center_crop_pad},
      {"Col2Im", col2im},
      {"Compress", compress},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DFT", dft},
      {"DeformConv", infer_conv},
      {"DepthToSpace", move_blocks},
      {"Det", det},
      {"Dropout", dropout},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"Einsum", einsum},
      {"EyeLike", like},
      {"Flatten", infer_flatten},
      {"GRU", recurrent},
      {"GatherElements", [](const Subject& subject) { subject.copy_shape(0, 1); }},
      {"GatherND", gather_nd},
      {"Gemm", infer_gemm},
      {"GlobalLpPool", global_lp_pool},
      {"GridSample", grid_sample},
      {"GroupNormalization", same},
      {"HammingWindow", window},
      {"HannWindow", window},
      {"Identity", same},
      {"LRN", same},
      {"LSTM", recurrent},
      {"MaxRoiPool", roi_pool},
      {"MaxUnpool", max_unpool},
      {"Multinomial", multinomial},
      {"NegativeLogLikelihoodLoss", loss},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"OptionalHasElement",
       [](const Subject& subject) { subject.results[0] = {DType::boolean, Shape{}}; }},
      {"RNN", recurrent},
      {"RandomNormal", random},
      {"RandomNormalLike", like},
      {"RandomUniform", random},
      {"RandomUniformLike", like},
      {"Range", range},
      {"Resize", resize},
      {"ReverseSequence", same},
      {"RoiAlign", roi_pool},
      {"RotaryEmbedding", same},
      {"STFT", stft},
      {"ScatterND", same},
      {"SequenceLength",
       [](const Subject& subject) { subject.results[0] = {DType::i64, Shape{}}; }},
      {"Shape", shape_of},
      {"Size", [](const Subject& subject) { subject.set(0, Shape{}); }},
      {"Slice", infer_slice},
      {"SoftmaxCrossEntropyLoss", loss},
      {"SpaceToDepth", move_blocks},
      {"Squeeze", infer_squeeze},
      {"TensorScatter", same},
      {"TopK", top_k},
      {"Unique", unique},
      {"Unsqueeze", infer_unsqueeze},
      {"Upsample", resize},
  });
  static_assert(std::ranges::is_sorted(kRules, {}, &Entry::first));
  const auto* found = std::ranges::lower_bound(kRules, op, {}, &Entry::first);
  return found != kRules.end() && found->first == op ? found->second : nullptr;
}

}  // namespace untwist::inference

// The shapes that follow from the kind of a row, for standard ops and users' alike.
#include <algorithm>

#include "engine/tensor/inference/subject.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::inference {
namespace {

void infer_nothing(const Subject& /*subject*/) {}

void infer_same(const Subject& subject) {
  for (std::size_t k = 0; k < subject.results.size(); ++k) subject.copy_shape(k, 0);
}

void infer_transpose(const Subject& subject) {
  if (const auto* perm = subject.node.get<Ints>("perm"); perm != nullptr && !subject.shape(0)) {
    subject.shape(0, perm->size());
  }
  if (const Shape* data = subject.shape(0)) {
    subject.set(0, permuted(*data, transpose_perm(subject.node, data->size())));
  }
}

void infer_along(const Subject& subject) {
  if (subject.row.equivalent == "Slice") return infer_slice(subject);
  if (!subject.row.resizes || subject.shape(0) == nullptr) return infer_same(subject);
  Shape shape = *subject.shape(0);
  for (const std::int64_t axis : subject.axes().value_or(count_up(0, std::ssize(shape)))) {
    shape[axis] = kUnknown;
  }
  for (std::size_t k = 0; k < subject.results.size(); ++k) subject.set(k, shape);
}

void infer_concat(const Subject& subject) {
  const auto is_empty = [](const Shape& shape) { return std::ranges::count(shape, Dim(0)) != 0; };
  const Shape* model = nullptr;
  for (std::size_t k = 0; k < subject.node.inputs.size(); ++k) {
    const Shape* part = subject.row.role(k) == Role::data ? subject.shape(k) : nullptr;
    if (part != nullptr && (model == nullptr || is_empty(*model))) model = part;
  }
  const auto given = read_parameter(subject.graph, subject.node, subject.row.axes);
  if (model == nullptr || !given || given->size() != 1 || !is_static(*given)) return;
  Shape shape = *model;
  const std::size_t axis = axis_index(given->front().coefficient(), shape.size());
  Dim total = 0;
  for (std::size_t k = 0; k < subject.node.inputs.size(); ++k) {
    if (subject.row.role(k) != Role::data) continue;
    // Runtimes let an empty operand have other sizes than the rest.
    if (subject.shape(k) != nullptr && *subject.shape(k) == Shape{0}) continue;
    const Shape& part = subject.shape(k, shape.size());
    total = subject.sizes.add(total, part[axis]);
    for (std::size_t j = 0; j < shape.size() && !is_empty(part); ++j) {
      if (j != axis) shape[j] = subject.sizes.unify(shape[j], part[j]);
    }
  }
  shape[axis] = subject.sizes.as_size(total);
  subject.set(0, std::move(shape));
}

Shape split_sizes(const Subject& subject, const Dim& size) {
  const std::size_t parts = subject.results.size();
  if (auto given = subject.extents(); given && !given->empty()) {
    require(given->size() == parts, "there must be one size for each result");
    Dim total = 0;
    for (Dim& part : *given) total = subject.sizes.add(total, part = subject.sizes.as_size(part));
    subject.sizes.unify(size, total);
    return *given;
  }
  if (subject.row.extents.input >= 0 && subject.has(subject.row.extents.input) &&
      !subject.extents()) {
    return Shape(parts, kUnknown);
  }
  if (size.is_static()) {
    const Ints even = even_parts(size.coefficient(), parts);
    return {even.begin(), even.end()};
  }
  const auto count = static_cast<std::int64_t>(parts);
  if (subject.node.find("num_outputs") == nullptr) {
    return Shape(parts, subject.sizes.divide_exactly(size, count));
  }
  Shape sizes(parts, subject.sizes.floor_divide(size, count - 1, count));
  sizes.back() = subject.sizes.as_size(
      subject.sizes.subtract(size, subject.sizes.multiply(sizes[0], count - 1)));
  return sizes;
}

void infer_split(const Subject& subject) {
  const auto axes = subject.axes();
  if (!axes) return;
  Shape shape = *subject.shape(0);
  const Shape sizes = split_sizes(subject, shape[axes->front()]);
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    shape[axes->front()] = sizes[k];
    subject.set(k, shape);
  }
}

/// For a kind that cannot do without them. Throws InputError if their operand is left out.
std::optional<Elements> needed_extents(const Subject& subject) {
  auto extents = subject.extents();
  const int input = subject.row.extents.input;
  if (!extents && input >= 0) subject.operand(input);
  return extents;
}

void infer_pad(const Subject& subject) {
  const auto pads = needed_extents(subject);
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  const auto axes = subject.axes();
  if (!axes) return subject.set(0, Shape(shape.size(), kUnknown));
  require(!pads || pads->size() == 2 * axes->size(), "there must be two pads for each axis");
  for (std::size_t k = 0; k < axes->size(); ++k) {
    Dim& size = shape[(*axes)[k]];
    Sizes& sizes = subject.sizes;
    size = !pads ? kUnknown
                 : sizes.as_size(sizes.add(size, sizes.add((*pads)[k], (*pads)[axes->size() + k])));
  }
  subject.set(0, std::move(shape));
}

void infer_tile(const Subject& subject) {
  const auto repeats = needed_extents(subject);
  if (!repeats) {
    if (subject.shape(0) != nullptr) subject.set(0, Shape(subject.shape(0)->size(), kUnknown));
    return;
  }
  Shape shape = subject.shape(0, repeats->size());
  for (std::size_t k = 0; k < shape.size(); ++k) {
    shape[k] = subject.sizes.multiply(shape[k], subject.sizes.as_size((*repeats)[k]));
  }
  subject.set(0, std::move(shape));
}

void infer_expand(const Subject& subject) {
  auto target = needed_extents(subject);
  if (target) {
    for (Dim& dim : *target) dim = subject.sizes.as_size(dim);
  } else if (subject.row.extents.input >= 0 &&
             (target = subject.as_shape(subject.row.extents.input))) {
    subject.sizes.settle(*target);
  }
  if (!target || subject.shape(0) == nullptr) return;
  subject.sizes.broadcast_into(*target, *subject.shape(0));
  subject.set(0, std::move(*target));
}

void infer_reduce(const Subject& subject) {
  if (subject.shape(0) == nullptr) return;
  const Shape& data = *subject.shape(0);
  const bool keeps =
      subject.row.kind == OpKind::global_pool || subject.node.int_or("keepdims", 1) != 0;
  const auto axes = subject.axes();
  if (!axes && !keeps) return;
  Shape shape;
  for (std::int64_t k = 0; k < std::ssize(data); ++k) {
    if (!axes) {
      shape.push_back(data[k] == 1 ? 1 : kUnknown);
    } else if (std::ranges::count(*axes, k) == 0) {
      shape.push_back(data[k]);
    } else if (keeps) {
      shape.emplace_back(1);
    }
  }
  for (std::size_t k = 0; k < subject.results.size(); ++k) subject.set(k, shape);
}

/// Results after the first are statistics.
void infer_trailing(const Subject& subject) {
  subject.copy_shape(0, 0);
  const auto axes = subject.axes();
  for (std::size_t k = 1; k < subject.results.size(); ++k) {
    subject.set(k, numbered_type(subject.node.int_or("stash_type", 1)));
    if (!axes) continue;
    subject.copy_shape(k, 0);
    for (const std::int64_t axis : *axes) (*subject.results[k].shape)[axis] = 1;
  }
}

void infer_gather(const Subject& subject) {
  const auto axes = subject.axes();
  const Shape* indices = subject.shape(operand_with(subject.row, Role::indices));
  if (!axes || indices == nullptr) return;
  Shape shape = *subject.shape(0);
  shape.insert(shape.erase(shape.begin() + axes->front()), indices->begin(), indices->end());
  subject.set(0, std::move(shape));
}

void infer_matmul(const Subject& subject) {
  const Shape* left = subject.shape(operand_with(subject.row, Role::left));
  const Shape* right = subject.shape(operand_with(subject.row, Role::right));
  if (left == nullptr || right == nullptr) return;
  subject.set(0, product_shape(subject.sizes, *left, *right));
}

Dim window_count(const Subject& subject, const Dim& size, const Window& window) {
  // Runtimes differ on a window that is larger than the padded input.
  if (size.is_static() && window.padding == Window::Padding::given &&
      size.coefficient() < window.reach() - window.before - window.after &&
      (!window.ceil_mode || size.coefficient() + window.slack() < window.stride)) {
    return kUnknown;
  }
  // To pad a pool, ONNX Runtime goes by its kernel alone, and the standard by its dilation too.
  // They also round apart where windows leave gaps.
  if (subject.row.kind == OpKind::pool && window.padding != Window::Padding::given &&
      (window.reach() != window.kernel || (window.ceil_mode && window.stride > window.kernel))) {
    return kUnknown;
  }
  return subject.sizes.as_size(subject.sizes.floor_divide(size, window.slack(), window.stride));
}

Dim transposed_size(const Subject& subject, const Dim& size, const Window& window) {
  const Dim stretched = subject.sizes.multiply(size, window.stride);
  if (window.padding != Window::Padding::given) return window.growth() < 0 ? kUnknown : stretched;
  return subject.sizes.as_size(
      subject.sizes.add(stretched, window.growth() - window.before - window.after));
}

void infer_pool(const Subject& subject) {
  if (const auto* sizes = subject.node.get<Ints>("output_shape")) {  // It resizes each channel.
    Shape shape = subject.shape(0, sizes->size() + 2);
    std::ranges::transform(*sizes, shape.begin() + 2,
                           [&](Dim size) { return subject.sizes.as_size(size); });
    return subject.set(0, std::move(shape));
  }
  const auto* kernel = subject.node.get<Ints>("kernel_shape");
  require(kernel != nullptr, "'kernel_shape' is missing");
  Shape shape = subject.shape(0, kernel->size() + 2);
  const auto windows = read_windows(subject.node, *kernel);
  for (std::size_t k = 0; k < windows.size(); ++k) {
    shape[k + 2] = window_count(subject, shape[k + 2], windows[k]);
  }
  subject.sizes.settle(shape);
  if (subject.results.size() > 1) subject.results[1] = {DType::i64, shape};
  subject.set(0, std::move(shape));
}

/// Results after the first are statistics, like the last operand.
void infer_channelwise(const Subject& subject) {
  subject.copy_shape(0, 0);
  for (std::size_t k = 1; k < subject.results.size(); ++k) {
    subject.results[k] = subject.operand(subject.node.inputs.size() - 1).type;
  }
}

}  // namespace

Shape product_shape(Sizes& sizes, const Shape& left, const Shape& right) {
  require(!left.empty() && !right.empty(), "a scalar is no matrix");
  const auto batch = [](const Shape& shape) {
    return std::span(shape).first(shape.size() - std::min<std::size_t>(shape.size(), 2));
  };
  sizes.unify(left.back(), right[batch(right).size()]);
  Shape shape;
  shape.reserve(std::max(left.size(), right.size()));
  sizes.broadcast_into(shape, batch(left));
  sizes.broadcast_into(shape, batch(right));
  if (left.size() > 1) shape.push_back(left[left.size() - 2]);
  if (right.size() > 1) shape.push_back(right.back());
  return shape;
}

void infer_broadcast(const Subject& subject) {
  Shape shape;
  for (std::size_t k = 0; k < subject.node.inputs.size(); ++k) {
    if (subject.row.role(k) != Role::data || (k > 0 && !subject.has(k))) continue;
    if (subject.shape(k) == nullptr) return;
    if (shape.empty()) {
      shape = *subject.shape(k);
    } else {
      subject.sizes.broadcast_into(shape, *subject.shape(k));
    }
  }
  for (std::size_t k = 1; k < subject.results.size(); ++k) subject.set(k, shape);
  subject.set(0, std::move(shape));
}

void infer_gemm(const Subject& subject) {
  const bool is_row = subject.row.kind == OpKind::gemm;
  const bool any_rank = subject.row.domain.empty() && subject.row.since >= kGemmOfAnyRank;
  const std::size_t left = is_row ? operand_with(subject.row, Role::left) : 0;
  if (any_rank && subject.shape(left) == nullptr) return;
  Shape shape = any_rank ? *subject.shape(left) : subject.shape(left, 2);
  const Shape& right = subject.shape(is_row ? operand_with(subject.row, Role::right) : 1, 2);
  require(!shape.empty(), "a scalar is no matrix");
  if (subject.node.int_or("transA", 0) != 0 && shape.size() > 1) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  const bool flipped = subject.node.int_or("transB", 0) != 0;
  subject.sizes.unify(shape.back(), right[flipped ? 1 : 0]);
  shape.back() = right[flipped ? 0 : 1];
  subject.set(0, std::move(shape));
}

void infer_conv(const Subject& subject) {
  const std::size_t at =
      subject.row.kind == OpKind::wall ? 1 : operand_with(subject.row, Role::weights);
  const auto* given = subject.node.get<Ints>("kernel_shape");
  const Shape* known = subject.shape(0) != nullptr ? subject.shape(0) : subject.shape(at);
  if (known == nullptr && given == nullptr) return;
  const std::size_t rank = known != nullptr ? known->size() : given->size() + 2;
  require(rank >= 3, "a convolution needs a batch, a channel and a spatial axis");
  require(given == nullptr || given->size() + 2 == rank, "'kernel_shape' has the wrong length");
  Shape shape = subject.shape(0, rank);
  const Shape& weights = subject.shape(at, rank);
  const std::int64_t group = subject.node.int_or("group", 1);
  require(group > 0, "'group' must be positive");
  const bool transposed = subject.row.kind == OpKind::conv_transpose;
  const Dim grouped = subject.sizes.multiply(weights[1], group);
  subject.sizes.unify(shape[1], transposed ? weights[0] : grouped);
  shape[1] = transposed ? grouped : weights[0];

  // ONNX's own inference gives such a result another rank than runtimes do.
  if (transposed && crops_its_input(subject.node, shape)) return;
  const auto kernel = given != nullptr ? *given : static_ints(std::span(weights).subspan(2));
  const auto windows = kernel ? read_windows(subject.node, *kernel) : std::vector<Window>{};
  const auto* wanted = transposed ? subject.node.get<Ints>("output_shape") : nullptr;
  for (std::size_t k = 2; k < rank; ++k) {
    if (wanted != nullptr && wanted->size() + 2 >= rank) {
      shape[k] = subject.sizes.as_size((*wanted)[wanted->size() + k - rank]);
    } else if (!kernel) {
      shape[k] = kUnknown;
    } else {
      shape[k] = (transposed ? transposed_size : window_count)(subject, shape[k], windows[k - 2]);
    }
  }
  subject.set(0, std::move(shape));
}

Rule rule_for(OpKind kind) {
  switch (kind) {
    case OpKind::wall:
    case OpKind::shape: return infer_nothing;
    case OpKind::transpose: return infer_transpose;
    case OpKind::view: return infer_reshape;
    case OpKind::elementwise: return infer_broadcast;
    case OpKind::quantize:
    case OpKind::trailing_fixed: return infer_same;
    case OpKind::along: return infer_along;
    case OpKind::concat: return infer_concat;
    case OpKind::split: return infer_split;
    case OpKind::pad: return infer_pad;
    case OpKind::tile: return infer_tile;
    case OpKind::expand: return infer_expand;
    case OpKind::reduce:
    case OpKind::global_pool: return infer_reduce;
    case OpKind::trailing: return infer_trailing;
    case OpKind::gather: return infer_gather;
    case OpKind::matmul: return infer_matmul;
    case OpKind::gemm: return infer_gemm;
    case OpKind::conv:
    case OpKind::conv_transpose: return infer_conv;
    case OpKind::pool: return infer_pool;
    case OpKind::channelwise: return infer_channelwise;
  }
  return infer_nothing;
}

}  // namespace untwist::inference

// The shapes that follow from the kind of a row, for standard ops and users' alike.
#include <algorithm>

#include "engine/tensor/inference/site.hpp"

namespace untwist::inference {
namespace {

void infer_nothing(const Site& /*site*/) {}

void infer_same(const Site& site) {
  for (std::size_t k = 0; k < site.results.size(); ++k) site.copy_shape(k, 0);
}

void infer_transpose(const Site& site) {
  if (const auto* perm = site.node.get<Ints>("perm"); perm != nullptr && !site.shape(0)) {
    site.shape(0, perm->size());
  }
  if (const Shape* data = site.shape(0)) {
    site.set(0, permuted(*data, transpose_perm(site.node, data->size())));
  }
}

void infer_along(const Site& site) {
  if (site.row.equivalent == "Slice") return infer_slice(site);
  if (!site.row.resizes || site.shape(0) == nullptr) return infer_same(site);
  Shape shape = *site.shape(0);
  for (const std::int64_t axis : site.axes().value_or(count_up(0, std::ssize(shape)))) {
    shape[axis] = kUnknown;
  }
  for (std::size_t k = 0; k < site.results.size(); ++k) site.set(k, shape);
}

void infer_concat(const Site& site) {
  const auto is_empty = [](const Shape& shape) { return std::ranges::count(shape, Dim(0)) != 0; };
  const Shape* model = nullptr;
  for (std::size_t k = 0; k < site.node.inputs.size(); ++k) {
    const Shape* part = site.row.role(k) == Role::data ? site.shape(k) : nullptr;
    if (part != nullptr && (model == nullptr || is_empty(*model))) model = part;
  }
  const auto given = read_parameter(site.graph, site.node, site.row.axes);
  if (model == nullptr || !given || given->size() != 1 || !is_static(*given)) return;
  Shape shape = *model;
  const std::size_t axis = axis_index(given->front().coefficient(), shape.size());
  Dim total = 0;
  for (std::size_t k = 0; k < site.node.inputs.size(); ++k) {
    if (site.row.role(k) != Role::data) continue;
    // Runtimes let an empty operand have other sizes than the rest.
    if (site.shape(k) != nullptr && *site.shape(k) == Shape{0}) continue;
    const Shape& part = site.shape(k, shape.size());
    total = site.sizes.add(total, part[axis]);
    for (std::size_t j = 0; j < shape.size() && !is_empty(part); ++j) {
      if (j != axis) shape[j] = site.sizes.unify(shape[j], part[j]);
    }
  }
  shape[axis] = site.sizes.as_size(total);
  site.set(0, std::move(shape));
}

Shape split_sizes(const Site& site, const Dim& size) {
  const std::size_t parts = site.results.size();
  if (auto given = site.extents(); given && !given->empty()) {
    require(given->size() == parts, "there must be one size for each result");
    Dim total = 0;
    for (Dim& part : *given) total = site.sizes.add(total, part = site.sizes.as_size(part));
    site.sizes.unify(size, total);
    return *given;
  }
  if (site.row.extents.input >= 0 && site.has(site.row.extents.input) && !site.extents()) {
    return Shape(parts, kUnknown);
  }
  if (size.is_static()) {
    const Ints even = even_parts(size.coefficient(), parts);
    return {even.begin(), even.end()};
  }
  const auto count = static_cast<std::int64_t>(parts);
  if (site.node.find("num_outputs") == nullptr) {
    return Shape(parts, site.sizes.divide_exactly(size, count));
  }
  Shape sizes(parts, site.sizes.floor_divide(size, count - 1, count));
  sizes.back() =
      site.sizes.as_size(site.sizes.subtract(size, site.sizes.multiply(sizes[0], count - 1)));
  return sizes;
}

void infer_split(const Site& site) {
  const auto axes = site.axes();
  if (!axes) return;
  Shape shape = *site.shape(0);
  const Shape sizes = split_sizes(site, shape[axes->front()]);
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    shape[axes->front()] = sizes[k];
    site.set(k, shape);
  }
}

void infer_pad(const Site& site) {
  if (site.shape(0) == nullptr) return;
  Shape shape = *site.shape(0);
  const auto axes = site.axes();
  if (!axes) return site.set(0, Shape(shape.size(), kUnknown));
  const auto pads = site.extents();
  require(!pads || pads->size() == 2 * axes->size(), "there must be two pads for each axis");
  for (std::size_t k = 0; k < axes->size(); ++k) {
    Dim& size = shape[(*axes)[k]];
    Sizes& sizes = site.sizes;
    size = !pads ? kUnknown
                 : sizes.as_size(sizes.add(size, sizes.add((*pads)[k], (*pads)[axes->size() + k])));
  }
  site.set(0, std::move(shape));
}

void infer_tile(const Site& site) {
  const auto repeats = site.extents();
  if (!repeats) {
    if (site.shape(0) != nullptr) site.set(0, Shape(site.shape(0)->size(), kUnknown));
    return;
  }
  Shape shape = site.shape(0, repeats->size());
  for (std::size_t k = 0; k < shape.size(); ++k) {
    shape[k] = site.sizes.multiply(shape[k], site.sizes.as_size((*repeats)[k]));
  }
  site.set(0, std::move(shape));
}

void infer_expand(const Site& site) {
  auto target = site.extents();
  if (target) {
    for (Dim& dim : *target) dim = site.sizes.as_size(dim);
  } else if (site.row.extents.input >= 0 && (target = site.as_shape(site.row.extents.input))) {
    site.sizes.settle(*target);
  }
  if (!target || site.shape(0) == nullptr) return;
  site.sizes.broadcast_into(*target, *site.shape(0));
  site.set(0, std::move(*target));
}

void infer_reduce(const Site& site) {
  if (site.shape(0) == nullptr) return;
  const Shape& data = *site.shape(0);
  const bool keeps = site.row.kind == OpKind::global_pool || site.node.int_or("keepdims", 1) != 0;
  const auto axes = site.axes();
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
  for (std::size_t k = 0; k < site.results.size(); ++k) site.set(k, shape);
}

/// Results after the first are statistics.
void infer_trailing(const Site& site) {
  site.copy_shape(0, 0);
  const auto axes = site.axes();
  for (std::size_t k = 1; k < site.results.size(); ++k) {
    site.set(k, numbered_type(site.node.int_or("stash_type", 1)));
    if (!axes) continue;
    site.copy_shape(k, 0);
    for (const std::int64_t axis : *axes) (*site.results[k].shape)[axis] = 1;
  }
}

void infer_gather(const Site& site) {
  const auto axes = site.axes();
  const Shape* indices = site.shape(operand_with(site.row, Role::indices));
  if (!axes || indices == nullptr) return;
  Shape shape = *site.shape(0);
  shape.insert(shape.erase(shape.begin() + axes->front()), indices->begin(), indices->end());
  site.set(0, std::move(shape));
}

void infer_matmul(const Site& site) {
  const Shape* left = site.shape(operand_with(site.row, Role::left));
  const Shape* right = site.shape(operand_with(site.row, Role::right));
  if (left == nullptr || right == nullptr) return;
  site.set(0, product_shape(site.sizes, *left, *right));
}

Dim window_count(const Site& site, const Dim& size, const Window& window) {
  // Runtimes differ on a window that is larger than the padded input.
  if (size.is_static() && window.padding == Window::Padding::given &&
      size.coefficient() < window.reach() - window.before - window.after &&
      (!window.ceil_mode || size.coefficient() + window.slack() < window.stride)) {
    return kUnknown;
  }
  // To pad a pool, ONNX Runtime goes by its kernel alone, and the standard by its dilation too.
  // They also round apart where windows leave gaps.
  if (site.row.kind == OpKind::pool && window.padding != Window::Padding::given &&
      (window.reach() != window.kernel || (window.ceil_mode && window.stride > window.kernel))) {
    return kUnknown;
  }
  return site.sizes.as_size(site.sizes.floor_divide(size, window.slack(), window.stride));
}

Dim transposed_size(const Site& site, const Dim& size, const Window& window) {
  const Dim stretched = site.sizes.multiply(size, window.stride);
  if (window.padding != Window::Padding::given) return window.growth() < 0 ? kUnknown : stretched;
  return site.sizes.as_size(
      site.sizes.add(stretched, window.growth() - window.before - window.after));
}

void infer_pool(const Site& site) {
  if (const auto* sizes = site.node.get<Ints>("output_shape")) {  // It resizes each channel.
    Shape shape = site.shape(0, sizes->size() + 2);
    std::ranges::transform(*sizes, shape.begin() + 2,
                           [&](Dim size) { return site.sizes.as_size(size); });
    return site.set(0, std::move(shape));
  }
  const auto* kernel = site.node.get<Ints>("kernel_shape");
  require(kernel != nullptr, "'kernel_shape' is missing");
  Shape shape = site.shape(0, kernel->size() + 2);
  const auto windows = read_windows(site.node, *kernel);
  for (std::size_t k = 0; k < windows.size(); ++k) {
    shape[k + 2] = window_count(site, shape[k + 2], windows[k]);
  }
  site.sizes.settle(shape);
  if (site.results.size() > 1) site.results[1] = {DType::i64, shape};
  site.set(0, std::move(shape));
}

/// Results after the first are statistics, like the last operand.
void infer_channelwise(const Site& site) {
  site.copy_shape(0, 0);
  for (std::size_t k = 1; k < site.results.size(); ++k) {
    site.results[k] = site.operand(site.node.inputs.size() - 1).type;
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

void infer_broadcast(const Site& site) {
  Shape shape;
  for (std::size_t k = 0; k < site.node.inputs.size(); ++k) {
    if (site.row.role(k) != Role::data || (k > 0 && !site.has(k))) continue;
    if (site.shape(k) == nullptr) return;
    if (shape.empty()) {
      shape = *site.shape(k);
    } else {
      site.sizes.broadcast_into(shape, *site.shape(k));
    }
  }
  for (std::size_t k = 1; k < site.results.size(); ++k) site.set(k, shape);
  site.set(0, std::move(shape));
}

void infer_gemm(const Site& site) {
  const bool is_row = site.row.kind == OpKind::gemm;
  const bool any_rank = site.row.domain.empty() && site.row.since >= kGemmOfAnyRank;
  const std::size_t left = is_row ? operand_with(site.row, Role::left) : 0;
  if (any_rank && site.shape(left) == nullptr) return;
  Shape shape = any_rank ? *site.shape(left) : site.shape(left, 2);
  const Shape& right = site.shape(is_row ? operand_with(site.row, Role::right) : 1, 2);
  require(!shape.empty(), "a scalar is no matrix");
  if (site.node.int_or("transA", 0) != 0 && shape.size() > 1) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  const bool flipped = site.node.int_or("transB", 0) != 0;
  site.sizes.unify(shape.back(), right[flipped ? 1 : 0]);
  shape.back() = right[flipped ? 0 : 1];
  site.set(0, std::move(shape));
}

void infer_conv(const Site& site) {
  const std::size_t at = site.row.kind == OpKind::wall ? 1 : operand_with(site.row, Role::weights);
  const auto* given = site.node.get<Ints>("kernel_shape");
  const Shape* known = site.shape(0) != nullptr ? site.shape(0) : site.shape(at);
  if (known == nullptr && given == nullptr) return;
  const std::size_t rank = known != nullptr ? known->size() : given->size() + 2;
  require(rank >= 3, "a convolution needs a batch, a channel and a spatial axis");
  require(given == nullptr || given->size() + 2 == rank, "'kernel_shape' has the wrong length");
  Shape shape = site.shape(0, rank);
  const Shape& weights = site.shape(at, rank);
  const std::int64_t group = site.node.int_or("group", 1);
  require(group > 0, "'group' must be positive");
  const bool transposed = site.row.kind == OpKind::conv_transpose;
  const Dim grouped = site.sizes.multiply(weights[1], group);
  site.sizes.unify(shape[1], transposed ? weights[0] : grouped);
  shape[1] = transposed ? grouped : weights[0];

  // ONNX's own inference gives such a result another rank than runtimes do.
  if (transposed && crops_its_input(site.node, shape)) return;
  const auto kernel = given != nullptr ? *given : static_ints(std::span(weights).subspan(2));
  const auto windows = kernel ? read_windows(site.node, *kernel) : std::vector<Window>{};
  const auto* wanted = transposed ? site.node.get<Ints>("output_shape") : nullptr;
  for (std::size_t k = 2; k < rank; ++k) {
    if (wanted != nullptr && wanted->size() + 2 >= rank) {
      shape[k] = site.sizes.as_size((*wanted)[wanted->size() + k - rank]);
    } else if (!kernel) {
      shape[k] = kUnknown;
    } else {
      shape[k] = (transposed ? transposed_size : window_count)(site, shape[k], windows[k - 2]);
    }
  }
  site.set(0, std::move(shape));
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

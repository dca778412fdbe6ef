// The shapes of Reshape, its relatives, and Slice.
#include <algorithm>
#include <limits>
#include <utility>

#include "engine/tensor/inference/subject.hpp"

namespace untwist::inference {
namespace {

/// Exporters write this, or more, for "to the end". No axis is taken to be longer.
constexpr std::int64_t kToTheEnd = std::numeric_limits<std::int32_t>::max();

bool has_symbol(const Shape& shape, Symbol symbol) {
  return std::ranges::any_of(
      shape, [&](const Dim& dim) { return std::ranges::count(dim.symbols(), symbol) != 0; });
}

bool is_foreign(const Shape& data, const Dim& size) {
  return !std::ranges::all_of(size.symbols(), [&](Symbol s) { return has_symbol(data, s); });
}

/// The size that entry `k` of a Reshape's target stands for; kUnknown for -1.
Dim reshaped_size(const Subject& subject, const Shape* data, const Elements& target,
                  std::size_t k) {
  const Dim& entry = target[k];
  const bool copies = subject.node.int_or("allowzero", 0) == 0;
  if (entry == -1) return kUnknown;
  if (entry.is_static() && (entry != 0 || !copies)) return subject.sizes.as_size(entry);
  if (!subject.sizes.is_nonnegative(entry)) return subject.sizes.fresh();
  if (!copies) return entry;
  if (data == nullptr) return subject.sizes.fresh();
  if (entry == 0) {
    require(k < data->size(), "a 0 in the shape has no size to copy");
    return (*data)[k];
  }
  // A symbolic entry copies a size too if it turns out to be 0. Where its symbols are the data's
  // own, the data is then empty. Unless another entry stays 0, the node then fails, or it has a -1
  // and its author cannot have meant the shape that it gives. Those cases are set aside.
  const auto is_own = [&](Symbol symbol) {
    const auto keeps_zero = [&](std::size_t axis) {
      return axis < data->size() && has_symbol({(*data)[axis]}, symbol) &&
             (target[axis] == 0 || has_symbol({target[axis]}, symbol));
    };
    return has_symbol(*data, symbol) &&
           (keeps_zero(k) || std::ranges::none_of(count_up(0, std::ssize(target)), keeps_zero));
  };
  if (k >= data->size() || std::ranges::all_of(entry.symbols(), is_own)) return entry;
  return subject.sizes.derived("unless_zero", {entry, (*data)[k]});
}

/// Where one size of a Reshape's result is not told in the data's symbols, the count of elements
/// tells it so, and the Reshape is then seen to be a view. Empty data is set aside here too.
void restate_foreign_size(Sizes& sizes, const Shape& data, Shape& shape) {
  const auto foreign = [&](const Dim& size) { return is_foreign(data, size); };
  if (std::ranges::count_if(shape, foreign) != 1) return;
  Dim& size = *std::ranges::find_if(shape, foreign);
  const Dim given = std::exchange(size, 1);
  const Dim rest = sizes.product(shape);
  size = rest == 0 ? given : sizes.product(data).over(rest).value_or(given);
}

Dim sliced_size(Sizes& sizes, const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  if (!step.is_static()) return kUnknown;
  const std::int64_t stride = step.coefficient();
  require(stride != 0, "a step is 0");
  if (size.is_static() && start.is_static() && end.is_static()) {
    // ONNX Runtime reads the largest integer as "to the end" when it steps back too; ONNX does not.
    if (stride < 0 && end.coefficient() >= kToTheEnd) return kUnknown;
    return slice_range(size.coefficient(), start.coefficient(), end.coefficient(), stride).count;
  }
  if (stride > 0 && stride < kToTheEnd) {
    const Dim stop = sizes.at_most(kToTheEnd, end) || sizes.at_most(size, end) ? size : end;
    if (sizes.is_nonnegative(start) && sizes.at_most(start, stop) && sizes.at_most(stop, size)) {
      return sizes.as_size(sizes.floor_divide(sizes.subtract(stop, start), stride - 1, stride));
    }
    if (start == 0 && stride == 1 && size.is_static() && sizes.is_nonnegative(end)) {
      return sizes.capped(end, size.coefficient());
    }
    return sizes.derived("slice", {size, start, stop, step});
  }
  const bool from_last = start == -1 || sizes.at_most(kToTheEnd, start);
  if (stride == -1 && from_last && sizes.at_most(end, -kToTheEnd)) return size;
  return sizes.derived("slice", {size, start, end, step});
}

/// Whether the node gives no axes. If it does, `axes` gets them where they are known.
bool lacks_axes(const Subject& subject, std::optional<Ints>& axes) {
  const auto given = read_parameter(subject.graph, subject.node, subject.row.axes);
  if (given) axes = static_ints(*given);
  return given ? given->empty() : !subject.has(1);
}

}  // namespace

void infer_reshape(const Subject& subject) {
  const auto target = subject.extents();
  if (!target) {
    const int input = subject.row.extents.input;
    if (input >= 0 && subject.length(input))
      subject.set(0, Shape(*subject.length(input), kUnknown));
    return;
  }
  const Shape* data = subject.shape(0);
  Shape shape(target->size());
  for (std::size_t k = 0; k < shape.size(); ++k)
    shape[k] = reshaped_size(subject, data, *target, k);
  require(std::ranges::count(shape, kUnknown) <= 1, "the shape has more than one -1");
  if (data != nullptr) {
    const Dim count = subject.sizes.product(*data);
    if (const auto open = std::ranges::find(shape, kUnknown); open != shape.end()) {
      *open = 1;
      const Dim rest = subject.sizes.product(shape);
      *open = count == 0 && rest == 0 ? kUnknown : subject.sizes.divide_exactly(count, rest);
    } else {
      const Dim made = subject.sizes.product(shape);
      require(count == made || !count.is_static() || !made.is_static(),
              "the shape has another number of elements than the data");
      if (std::ranges::any_of(*target,
                              [&](const Dim& entry) { return is_foreign(*data, entry); })) {
        restate_foreign_size(subject.sizes, *data, shape);
      }
    }
  }
  subject.set(0, std::move(shape));
}

void infer_flatten(const Subject& subject) {
  if (subject.shape(0) == nullptr) return subject.set(0, {kUnknown, kUnknown});
  const std::span data(*subject.shape(0));
  const std::int64_t given = subject.node.int_or("axis", 1);
  const std::size_t axis = given == std::ssize(data) ? given : axis_index(given, data.size());
  subject.set(0,
              {subject.sizes.product(data.first(axis)), subject.sizes.product(data.subspan(axis))});
}

void infer_squeeze(const Subject& subject) {
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  std::optional<Ints> axes;
  if (lacks_axes(subject, axes)) {
    // A symbol may be 1, and runtimes differ on an empty list of axes.
    if (!is_static(shape) || (axes && std::ranges::count(shape, Dim(1)) != 0)) return;
    std::erase(shape, Dim(1));
  } else if (axes) {
    for (const std::int64_t axis : *axes) {
      subject.sizes.unify((*subject.shape(0))[axis_index(axis, shape.size())], 1);
      shape[axis_index(axis, shape.size())] = kUnknown;
    }
    std::erase(shape, kUnknown);
  } else {
    return;
  }
  subject.set(0, std::move(shape));
}

void infer_unsqueeze(const Subject& subject) {
  const Shape* data = subject.shape(0);
  if (data == nullptr) return;
  std::optional<Ints> axes;
  lacks_axes(subject, axes);
  if (!axes) {
    if (subject.length(1)) subject.set(0, Shape(data->size() + *subject.length(1), kUnknown));
    return;
  }
  Shape shape(data->size() + axes->size(), kUnknown);
  for (const std::int64_t axis : *axes) {
    require(std::exchange(shape[axis_index(axis, shape.size())], 1) != 1, "an axis is repeated");
  }
  auto next = data->begin();
  for (Dim& dim : shape) {
    if (dim == kUnknown) dim = *next++;
  }
  subject.set(0, std::move(shape));
}

void infer_slice(const Subject& subject) {
  if (subject.shape(0) == nullptr) return;
  Shape shape = *subject.shape(0);
  const auto axes = subject.axes();
  if (!axes) return subject.set(0, Shape(shape.size(), kUnknown));
  const auto list = [&](const char* attribute, int input) {
    const bool has_operands = subject.row.axes.input >= 0;
    auto found = read_parameter(subject.graph, subject.node,
                                has_operands ? Parameter{.input = input} : Parameter{attribute});
    require(!found || found->size() == axes->size(), "there must be one bound for each axis");
    return found;
  };
  const auto starts = list("starts", 1);
  const auto ends = list("ends", 2);
  const auto steps = subject.has(4) ? list("steps", 4) : Elements(axes->size(), 1);
  for (std::size_t k = 0; k < axes->size(); ++k) {
    Dim& size = shape[(*axes)[k]];
    size = starts && ends && steps
               ? sliced_size(subject.sizes, size, (*starts)[k], (*ends)[k], (*steps)[k])
               : kUnknown;
  }
  subject.set(0, std::move(shape));
}

}  // namespace untwist::inference

// The ops that work on rows: reductions, scans, Softmax and its like, and normalisations.
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "engine/tensor/interpreter/call.hpp"
#include "engine/tensor/number.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::kernels {
namespace {

using Row = std::span<double>;
using IntRow = std::span<std::int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A tensor with some axes moved to the end, where they make rows.
class Rows {
 public:
  Rows(const Tensor& tensor, const Ints& axes) : order_(count_up(0, std::ssize(tensor.dims))) {
    std::erase_if(order_, [&](std::int64_t axis) { return std::ranges::count(axes, axis) != 0; });
    const std::size_t leading = order_.size();
    order_.insert(order_.end(), axes.begin(), axes.end());
    moved_ = transposed(tensor, order_);
    count_ = count_of(moved_->dims, 0, leading);
    width_ = count_of(moved_->dims, leading, order_.size());
  }

  const Tensor& moved() const { return *moved_; }

  template <class T, class Visit>
  void each(std::vector<T>& numbers, Visit visit) const {
    for (std::int64_t i = 0; i < count_; ++i) visit(std::span(numbers).subspan(i * width_, width_));
  }

  /// Puts the axes of a tensor like moved() back.
  TensorPtr restored(const TensorPtr& tensor) const {
    return transposed(*tensor, inverse_of(order_));
  }

 private:
  Perm order_;
  TensorPtr moved_;
  std::int64_t count_;
  std::int64_t width_;
};

template <class Change>
TensorPtr map_rows(const Tensor& tensor, DType dtype, const Ints& axes, Change change) {
  const Rows rows(tensor, axes);
  Reals numbers = to_doubles(rows.moved());
  rows.each(numbers, change);
  return rows.restored(make_tensor(dtype, rows.moved().dims, numbers));
}

Ints covered_axes(const Call& call) {
  const std::int64_t rank = std::ssize(call.dims(0));
  const OpKind kind = call.row.kind;
  if (kind == OpKind::global_pool || call.is("GlobalLpPool"))
    return count_up(2, std::ssize(call.dims(0, 2)));
  if (kind == OpKind::trailing || kind == OpKind::trailing_fixed) {
    return count_up(static_cast<std::int64_t>(call.axis()), rank);
  }
  if (!call.parameter(call.row.axes).value_or(Ints{}).empty()) return call.axes(rank);
  return count_up(0, call.node.int_or("noop_with_empty_axes", 0) != 0 ? 0 : rank);
}

Ints reduced_dims(Ints dims, const Ints& axes, bool keeps) {
  for (const std::int64_t axis : axes) dims[axis] = keeps ? 1 : -1;
  std::erase(dims, -1);
  return dims;
}

double sum(Row row) { return std::accumulate(row.begin(), row.end(), 0.0); }
double mean(Row row) { return sum(row) / static_cast<double>(row.size()); }
double sum_of_squares(Row row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
}

double norm(Row row, double p) {
  double total = 0;
  for (const double x : row) total += std::pow(std::abs(x), p);
  return std::pow(total, 1 / p);
}

/// The largest for a sign of 1, the smallest for -1.
double extreme(Row row, double sign) {
  double best = -kInfinity;
  for (const double x : row) best = std::isnan(x) || sign * x > best ? sign * x : best;
  return sign * best;
}

double log_sum_exp(Row row) {
  const double largest = extreme(row, 1);
  if (!std::isfinite(largest)) return largest;
  double total = 0;
  for (const double x : row) total += std::exp(x - largest);
  return largest + std::log(total);
}

std::int64_t wrapping_sum(IntRow row) {
  std::uint64_t total = 0;  // Unsigned, so that it wraps.
  for (const std::int64_t term : row) total += static_cast<std::uint64_t>(term);
  return static_cast<std::int64_t>(total);
}

std::int64_t wrapping_product(IntRow row) {
  return static_cast<std::int64_t>(
      std::accumulate(row.begin(), row.end(), std::uint64_t{1}, std::multiplies{}));
}

struct Reduction {
  std::string_view name;
  double (*real)(Row);
  /// Null if integers go through `real`.
  std::int64_t (*integer)(IntRow) = nullptr;
};

constexpr auto kReductions = std::to_array<Reduction>({
    {"ReduceSum", sum, wrapping_sum},
    {"ReduceMean", mean},
    {"ReduceProd",
     [](Row r) { return std::accumulate(r.begin(), r.end(), 1.0, std::multiplies{}); },
     wrapping_product},
    {"ReduceMax", [](Row r) { return extreme(r, 1); }},
    {"ReduceMin", [](Row r) { return extreme(r, -1); }},
    {"ReduceL1", [](Row r) { return norm(r, 1); }},
    {"ReduceL2", [](Row r) { return std::sqrt(sum_of_squares(r)); }},
    {"ReduceSumSquare", sum_of_squares},
    {"ReduceLogSum", [](Row r) { return std::log(sum(r)); }},
    {"ReduceLogSumExp", log_sum_exp},
});

/// Integers that sort as the tensor's elements do. Doubles would lose the low bits of an i64.
Ints sort_keys(const Tensor& tensor) {
  constexpr std::int64_t kSign = std::numeric_limits<std::int64_t>::min();
  if (!is_float(tensor.dtype)) {
    Ints keys = to_ints(tensor);
    for (std::int64_t& key : keys) key ^= tensor.dtype == DType::u64 ? kSign : 0;
    return keys;
  }
  Ints keys;
  for (const double x : to_doubles(tensor)) {
    const auto size = std::bit_cast<std::int64_t>(std::abs(x));
    keys.push_back(x < 0 ? -size : size);
  }
  return keys;
}

/// The largest or smallest integer of each row, or that of the type for an empty one.
TensorPtr integer_extremes(const Rows& rows, const Ints& dims, bool largest) {
  const DType dtype = rows.moved().dtype;
  Ints keys = sort_keys(rows.moved());
  Ints at;
  rows.each(keys, [&](IntRow row) {
    const auto best = largest ? std::ranges::max_element(row) : std::ranges::min_element(row);
    at.push_back(row.empty() ? kOutside : &*best - keys.data());
  });
  const std::uint64_t least =
      is_signed_integer(dtype) ? std::uint64_t{1} << (bit_width(dtype) - 1) : 0;
  const TensorPtr none =
      make_integers(dtype, {}, Ints{static_cast<std::int64_t>(largest ? least : ~least)});
  return take(rows.moved(), dims, at, 1, none.get());
}

Results reduce(const Call& call) {
  const Tensor& data = *call.operand(0);
  const Ints axes = covered_axes(call);
  const Rows rows(data, axes);
  const Ints dims = reduced_dims(data.dims, axes, call.node.int_or("keepdims", 1) != 0);
  const Reduction* op = find_named(kReductions, call.row.name);
  if (!is_float(data.dtype) && (call.is("ReduceMax") || call.is("ReduceMin"))) {
    return {integer_extremes(rows, dims, call.is("ReduceMax"))};
  }
  if (!is_float(data.dtype) && op != nullptr && op->integer != nullptr) {
    Ints numbers = to_ints(rows.moved());
    Ints totals;
    rows.each(numbers, [&](IntRow row) { totals.push_back(op->integer(row)); });
    return {make_integers(data.dtype, dims, totals)};
  }
  const auto p = static_cast<double>(call.node.int_or("p", 2));
  Reals numbers = to_doubles(rows.moved());
  Reals totals;
  rows.each(numbers,
            [&](Row row) { totals.push_back(op != nullptr ? op->real(row) : norm(row, p)); });
  return {call.result(dims, totals)};
}

/// The positions of a row, best first; of equals, the earlier first unless `prefers_last`.
Ints ranking(IntRow keys, bool largest, bool prefers_last) {
  Ints order = count_up(0, std::ssize(keys));
  std::ranges::sort(order, [&](std::int64_t a, std::int64_t b) {
    if (keys[a] == keys[b]) return prefers_last ? a > b : a < b;
    return largest == (keys[a] > keys[b]);
  });
  return order;
}

Results arg_extreme(const Call& call) {
  const Ints axes{static_cast<std::int64_t>(call.axis())};
  require(call.dims(0)[axes[0]] > 0, "the axis is empty");
  const Rows rows(*call.operand(0), axes);
  const bool last = call.node.int_or("select_last_index", 0) != 0;
  Ints keys = sort_keys(rows.moved());
  Ints best;
  rows.each(keys, [&](IntRow row) { best.push_back(ranking(row, call.is("ArgMax"), last)[0]); });
  return {make_integers(
      DType::i64, reduced_dims(call.dims(0), axes, call.node.int_or("keepdims", 1) != 0), best)};
}

Results top_k(const Call& call) {
  const Rows rows(*call.operand(0), {static_cast<std::int64_t>(call.axis())});
  const std::int64_t k = call.has(1) ? call.integer(1) : call.node.int_or("k", -1);
  Ints dims = rows.moved().dims;
  require(k >= 0 && k <= std::exchange(dims.back(), k), "k does not fit the axis");
  Ints keys = sort_keys(rows.moved());
  Ints positions;
  Ints at;
  rows.each(keys, [&](IntRow row) {
    const Ints order = ranking(row, call.node.int_or("largest", 1) != 0, false);
    for (std::int64_t i = 0; i < k; ++i) {
      positions.push_back(order[i]);
      at.push_back(&row[order[i]] - keys.data());
    }
  });
  return {rows.restored(take(rows.moved(), dims, at)),
          rows.restored(make_integers(DType::i64, dims, positions))};
}

template <class T>
void scan_row(const Call& call, std::span<T> row, T (*combine)(std::span<T>)) {
  const bool exclusive = call.node.int_or("exclusive", 0) != 0;
  const bool backwards = call.node.int_or("reverse", 0) != 0;
  T total = combine({});
  for (std::size_t i = 0; i < row.size(); ++i) {
    T& x = row[backwards ? row.size() - 1 - i : i];
    std::array<T, 2> pair{total, x};
    total = combine(pair);
    x = exclusive ? pair[0] : total;
  }
}

Results scan(const Call& call) {
  const Reduction& op = *find_named(kReductions, call.is("CumSum")    ? "ReduceSum"
                                                 : call.is("CumProd") ? "ReduceProd"
                                                                      : "ReduceLogSumExp");
  const Tensor& data = *call.operand(0);
  const Ints axes{static_cast<std::int64_t>(call.axis())};
  if (is_float(data.dtype) || op.integer == nullptr) {
    return {map_rows(data, data.dtype, axes, [&](Row row) { scan_row(call, row, op.real); })};
  }
  const Rows rows(data, axes);
  Ints numbers = to_ints(rows.moved());
  rows.each(numbers, [&](IntRow row) { scan_row(call, row, op.integer); });
  return {rows.restored(make_integers(data.dtype, rows.moved().dims, numbers))};
}

void softmax(const Call& call, Row row) {
  const double total = log_sum_exp(row);
  for (double& x : row) x -= total;
  if (call.is("LogSoftmax")) return;
  for (double& x : row) x = std::exp(x);
}

void hardmax(const Call& /*call*/, Row row) {
  const auto best = std::ranges::max_element(row);
  for (auto at = row.begin(); at != row.end(); ++at) *at = at == best ? 1 : 0;
}

void lp_normalize(const Call& call, Row row) {
  const double length = norm(row, static_cast<double>(call.node.int_or("p", 2)));
  for (double& x : row) x = length == 0 ? 0 : x / length;
}

/// Subtracts the mean, and returns it.
double centre(Row row) {
  const double middle = mean(row);
  for (double& x : row) x -= middle;
  return middle;
}

double mean_square(Row row) { return sum_of_squares(row) / static_cast<double>(row.size()); }

void standardize(const Call& call, Row row) {
  centre(row);
  const double spread = std::sqrt(mean_square(row)) + float_or(call.node, "epsilon", 1e-9F);
  for (double& x : row) x /= spread;
}

template <void (*Change)(const Call&, Row)>
Results rowwise(const Call& call) {
  return {map_rows(*call.operand(0), call.type(), covered_axes(call),
                   [&](Row row) { Change(call, row); })};
}

struct Normalized {
  Reals numbers;
  /// One for each row.
  Reals means, variances, inverse_deviations;
};

Normalized normalized(const Call& call, const Tensor& data, const Ints& axes, bool centres = true) {
  Normalized result;
  result.numbers = to_doubles(*map_rows(data, DType::f64, axes, [&](Row row) {
    result.means.push_back(centres ? centre(row) : 0);
    result.variances.push_back(mean_square(row));
    const double factor =
        1 / std::sqrt(result.variances.back() + float_or(call.node, "epsilon", 1e-5F));
    result.inverse_deviations.push_back(factor);
    for (double& x : row) x *= factor;
  }));
  return result;
}

TensorPtr scaled(const Call& call, Reals numbers, const Reals& scale, const Reals& bias) {
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = numbers[i] * scale[i] + bias[i];
  return call.result(call.dims(0), numbers);
}

TensorPtr scaled_by_channel(const Call& call, Reals numbers, const Ints& dims) {
  return scaled(call, std::move(numbers), call.along(1, dims, 1, 1), call.along(2, dims, 1, 0));
}

Results layer_norm(const Call& call) {
  const Ints& dims = call.dims(0);
  const Ints axes = covered_axes(call);
  const bool centres = call.is("LayerNormalization");
  Normalized y = normalized(call, *call.operand(0), axes, centres);
  Results results{
      scaled(call, std::move(y.numbers), call.reals(1, dims, 1), call.reals(2, dims, 0))};
  const DType stash = numbered_type(call.node.int_or("stash_type", 1));
  const Ints kept = reduced_dims(dims, axes, true);
  if (centres) results.push_back(make_tensor(stash, kept, y.means));
  results.push_back(make_tensor(stash, kept, y.inverse_deviations));
  return results;
}

Results instance_norm(const Call& call) {
  const Ints& dims = call.dims(0, 2);
  const std::int64_t groups = call.node.int_or("num_groups", dims[1]);
  if (count_of(dims) == 0) return {call.operand(0)};
  require(groups > 0 && dims[1] % groups == 0, "the groups must divide the channels");
  const Ints grouped{dims[0], groups, count_of(dims, 1, dims.size()) / groups};
  Normalized y = normalized(call, *reshaped(*call.operand(0), grouped), {2});
  // Before opset 21, GroupNormalization has a scale and a bias for each group.
  return {scaled_by_channel(call, std::move(y.numbers),
                            call.operand(1)->size() == groups ? grouped : dims)};
}

Results train_batch_norm(const Call& call) {
  const Ints& dims = call.dims(0, 2);
  Ints axes = count_up(0, std::ssize(dims));
  axes.erase(axes.begin() + 1);
  Normalized y = normalized(call, *call.operand(0), axes);
  Results results{scaled_by_channel(call, std::move(y.numbers), dims)};
  const double momentum = float_or(call.node, "momentum", 0.9F);
  for (const std::size_t k : {3, 4}) {
    Reals running = call.reals(k, {dims[1]}, 0);
    for (std::size_t c = 0; c < running.size(); ++c) {
      running[c] = running[c] * momentum + (k == 3 ? y.means : y.variances)[c] * (1 - momentum);
    }
    results.push_back(make_tensor(call.operand(k)->dtype, {dims[1]}, running));
  }
  return results;
}

Results batch_norm(const Call& call) {
  if (call.node.int_or("training_mode", 0) != 0) return train_batch_norm(call);
  Ints dims = call.dims(0, 1);
  if (dims.size() == 1) dims.push_back(1);
  Reals numbers = call.reals(0);
  const Reals means = call.along(3, dims, 1, 0);
  const Reals variances = call.along(4, dims, 1, 1);
  const double epsilon = float_or(call.node, "epsilon", 1e-5F);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = (numbers[i] - means[i]) / std::sqrt(variances[i] + epsilon);
  }
  return {scaled_by_channel(call, std::move(numbers), dims)};
}

Results lrn(const Call& call) {
  const std::int64_t channels = call.dims(0, 2)[1];
  const std::int64_t size = call.node.int_or("size", 0);
  require(size > 0, "'size' must be positive");
  const double alpha = float_or(call.node, "alpha", 1e-4F) / static_cast<double>(size);
  const double beta = float_or(call.node, "beta", 0.75F);
  const double bias = float_or(call.node, "bias", 1);
  return {map_rows(*call.operand(0), call.type(), {1}, [&](Row row) {
    Reals old(row.begin(), row.end());
    for (std::int64_t c = 0; c < channels; ++c) {
      const std::int64_t first = std::max<std::int64_t>(c - (size - 1) / 2, 0);
      const std::int64_t end = std::min(c + size / 2 + 1, channels);
      row[c] /= std::pow(bias + alpha * sum_of_squares(Row(old).subspan(first, end - first)), beta);
    }
  })};
}

constexpr auto kOtherReductions = std::to_array<NamedKernel>({
    {"GlobalLpPool", reduce},
    {"ArgMax", arg_extreme},
    {"ArgMin", arg_extreme},
    {"TopK", top_k},
    {"CumSum", scan},
    {"CumProd", scan},
    {"LogCumSumExp", scan},
    {"Softmax", rowwise<softmax>},
    {"LogSoftmax", rowwise<softmax>},
    {"Hardmax", rowwise<hardmax>},
    {"LpNormalization", rowwise<lp_normalize>},
    {"MeanVarianceNormalization", rowwise<standardize>},
    {"LayerNormalization", layer_norm},
    {"RMSNormalization", layer_norm},
    {"SimplifiedLayerNormalization", layer_norm},
    {"InstanceNormalization", instance_norm},
    {"GroupNormalization", instance_norm},
    {"BatchNormalization", batch_norm},
    {"LRN", lrn},
});

}  // namespace

Kernel reduction_kernel(std::string_view op) {
  if (find_named(kReductions, op) != nullptr) return reduce;
  const auto* other = find_named(kOtherReductions, op);
  return other == nullptr ? nullptr : other->kernel;
}

}  // namespace untwist::kernels

// Matrix products and Einsum.
#include <array>

#include "engine/tensor/interpreter/call.hpp"

namespace untwist::kernels {
namespace {

/// The sizes of a batched product. A vector counts as a matrix of one row or column.
struct Product {
  Product(Ints left, Ints right) {
    require(!left.empty() && !right.empty(), "a scalar is no matrix");
    const bool is_row = left.size() == 1;
    const bool is_column = right.size() == 1;
    if (is_row) left.insert(left.begin(), 1);
    if (is_column) right.push_back(1);
    rows = left[left.size() - 2];
    depth = left.back();
    columns = right.back();
    require(right[right.size() - 2] == depth, "the inner sizes differ");
    left.resize(left.size() - 2);
    right.resize(right.size() - 2);
    dims = broadcast_dims(left, right);
    lefts = broadcast_offsets(left, dims);
    rights = broadcast_offsets(right, dims);
    if (!is_row) dims.push_back(rows);
    if (!is_column) dims.push_back(columns);
  }

  /// `Sum` is T, or its unsigned form so that it may wrap.
  template <class Sum, class T>
  std::vector<T> of(const std::vector<T>& left, const std::vector<T>& right) const {
    std::vector<T> result(count_of(dims));
    for (std::int64_t row = 0; row < std::ssize(lefts) * rows; ++row) {
      const T* a = left.data() + (lefts[row / rows] * rows + row % rows) * depth;
      const T* b = right.data() + rights[row / rows] * depth * columns;
      T* c = result.data() + row * columns;
      for (std::int64_t k = 0, n = columns; k < depth; ++k, b += n) {
        const auto factor = static_cast<Sum>(a[k]);
        for (std::int64_t j = 0; j < n; ++j) c[j] = static_cast<T>(c[j] + factor * b[j]);
      }
    }
    return result;
  }

  std::int64_t rows, depth, columns;
  /// For each matrix of the result, which one of each side makes it.
  Ints lefts, rights;
  Ints dims;
};

Results matmul(const Call& call) {
  const Product product(call.dims(0), call.dims(1));
  if (is_float(call.type())) {
    return {call.result(product.dims, product.of<double>(call.reals(0), call.reals(1)))};
  }
  return {make_integers(call.type(), product.dims,
                        product.of<std::uint64_t>(call.ints(0), call.ints(1)))};
}

/// A scale or zero point, spread over `dims`. A vector goes with the left side's rows.
Reals per_element(const Call& call, std::size_t k, const Ints& dims, bool is_left) {
  const bool by_row = is_left && call.has(k) && call.dims(k).size() == 1 && dims.size() > 1;
  return by_row ? call.along(k, dims, dims.size() - 2, 0) : call.reals(k, dims, 0);
}

Results quantized_matmul(const Call& call) {
  const bool rescales = call.is("QLinearMatMul");
  const std::size_t right = rescales ? 3 : 1;
  const auto centred = [&](std::size_t k, std::size_t zero_point) {
    Reals numbers = call.reals(k);
    const Reals zeros = per_element(call, zero_point, call.dims(k), k == 0);
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] -= zeros[i];
    return numbers;
  };
  const Product product(call.dims(0), call.dims(right));
  Reals numbers = product.of<double>(centred(0, 2), centred(right, right + 2));
  if (!rescales) return {call.result(product.dims, numbers)};
  const Reals a = per_element(call, 1, product.dims, true);
  const Reals b = per_element(call, 4, product.dims, false);
  const Reals y = per_element(call, 6, product.dims, true);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] *= a[i] * b[i] / y[i];
  return {
      call.quantized(product.dims, std::move(numbers), per_element(call, 7, product.dims, true))};
}

/// Operand `k`, with its last two axes swapped if `flag` is set. Before that, a batch flag takes
/// the first axis to be the rows.
TensorPtr flagged_side(const Call& call, std::size_t k, std::string_view flag,
                       bool batch_flag = false) {
  Perm order = count_up(0, std::ssize(call.dims(k)));
  if (order.size() > 1 && batch_flag) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (order.size() > 1 && call.node.int_or(flag, 0) != 0) {
    std::swap(order.back(), order[order.size() - 2]);
  }
  return transposed(*call.operand(k), order);
}

Results gemm(const Call& call) {
  call.dims(1, 2, 2);
  if (call.row.since < kGemmOfAnyRank) call.dims(0, 2, 2);
  const TensorPtr left = flagged_side(call, 0, "transA");
  const TensorPtr right = flagged_side(call, 1, "transB");
  const Product product(left->dims, right->dims);
  Reals numbers = product.of<double>(to_doubles(*left), to_doubles(*right));
  const Reals addend = call.reals(2, product.dims, 0);
  const double alpha = float_or(call.node, "alpha", 1);
  const double beta = float_or(call.node, "beta", 1);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = alpha * numbers[i] + (beta == 0 ? 0 : beta * addend[i]);
  }
  return {call.result(product.dims, numbers)};
}

/// ONNX Runtime's MatMul with Gemm's flags.
Results fused_matmul(const Call& call) {
  const TensorPtr left = flagged_side(call, 0, "transA", call.node.int_or("transBatchA", 0) != 0);
  const TensorPtr right = flagged_side(call, 1, "transB", call.node.int_or("transBatchB", 0) != 0);
  const Product product(left->dims, right->dims);
  Reals numbers = product.of<double>(to_doubles(*left), to_doubles(*right));
  for (double& number : numbers) number *= float_or(call.node, "alpha", 1);
  return {call.result(product.dims, numbers)};
}

/// Visits every combination of all labels, so it suits small operands only.
Results einsum(const Call& call) {
  std::vector<std::size_t> ranks;
  for (std::size_t k = 0; k < call.operands.size(); ++k) ranks.push_back(call.dims(k).size());
  const Einsum equation = read_einsum(call.node, ranks);
  Ints sizes(equation.labels, 1);
  for (std::size_t k = 0; k < ranks.size(); ++k) {
    for (std::size_t axis = 0; axis < ranks[k]; ++axis) {
      std::int64_t& size = sizes[equation.operands[k][axis]];
      size = broadcast_dims({size}, {call.dims(k)[axis]})[0];
    }
  }
  const auto places = [&](const Ints& labels, const Ints& dims) {
    const Ints own = strides_of(dims);
    Ints strides(sizes.size());
    for (std::size_t k = 0; k < dims.size(); ++k) strides[labels[k]] += dims[k] == 1 ? 0 : own[k];
    return offsets(whole_grid(sizes), strides);
  };
  Reals terms(count_of(sizes), 1);
  for (std::size_t k = 0; k < ranks.size(); ++k) {
    const Reals numbers = call.reals(k);
    const Ints at = places(equation.operands[k], call.dims(k));
    for (std::size_t i = 0; i < at.size(); ++i) terms[i] *= numbers[at[i]];
  }
  Ints dims;
  for (const std::int64_t label : equation.result) dims.push_back(sizes[label]);
  Reals totals(count_of(dims));
  const Ints at = places(equation.result, dims);
  for (std::size_t i = 0; i < at.size(); ++i) totals[at[i]] += terms[i];
  return {call.result(dims, totals)};
}

constexpr auto kProductKernels = std::to_array<NamedKernel>({
    {"MatMul", matmul},
    {"MatMulInteger", quantized_matmul},
    {"QLinearMatMul", quantized_matmul},
    {"Gemm", gemm},
    {"FusedMatMul", fused_matmul},
    {"Einsum", einsum},
});

}  // namespace

std::span<const NamedKernel> product_kernels() { return kProductKernels; }

}  // namespace untwist::kernels

#include "backends/cost/limits.hpp"

#include "backends/cost/prices.hpp"
#include "library/optimizer/optimize.hpp"
#include "tests/support/sketch.hpp"

namespace untwist::test {
namespace {

/// Whether the op breaks a limit made of `keys`, on operands of these shapes.
bool breaks(const std::string& keys, const std::string& op, const std::vector<Ints>& shapes,
            std::vector<Attribute> attributes = {}) {
  Sketch sketch;
  sketch.model.opsets = {{"", op == "ReduceSum" ? 11 : 18}};
  std::vector<ValueId> inputs;
  inputs.reserve(shapes.size());
  for (const Ints& shape : shapes) inputs.push_back(sketch.input("x", shape));
  sketch.add(op, inputs, std::move(attributes));
  const OpTable table = OpTable::standard();
  infer_types(sketch.model, table);
  const BackendSpec backend = backend_of("[limits.it]\nops = '*'\nhard = false\n" + keys);
  return count_offenders(sketch.model, backend) > 0;
}

TEST_CASE("each limit holds up to its bound, and no further") {
  const auto bound_is = [](int bound, const std::string& key, const std::string& op,
                           const Ints& shape, const std::vector<Attribute>& attributes = {}) {
    return !breaks(key + " = " + std::to_string(bound), op, {shape}, attributes) &&
           breaks(key + " = " + std::to_string(bound - 1), op, {shape}, attributes);
  };
  CHECK(bound_is(4, "max_rank", "Relu", {2, 3, 5, 7}));
  CHECK(bound_is(210, "max_elements", "Relu", {2, 3, 5, 7}));
  CHECK(bound_is(7, "max_size", "Relu", {2, 3, 5, 7}));
  CHECK(bound_is(2, "max_batch", "Relu", {2, 3, 5, 7}));
  CHECK(bound_is(35, "max_product", "Relu", {7, 3, 5, 2}));
  CHECK(bound_is(7, "max_product", "Relu", {2, 7}));
  CHECK(bound_is(35, "max_extent", "ReduceSum", {2, 3, 5, 7}, {{"axes", Ints{1}}}));
  CHECK(bound_is(30, "max_extent", "ReduceSum", {2, 3, 5, 7}, {{"axes", Ints{-1}}}));
  CHECK(breaks("min_last_size = 4", "Relu", {{5, 3, 1}}));
  CHECK_FALSE(breaks("min_last_size = 3", "Relu", {{2, 3, 1}}));
  CHECK(breaks("min_rank = 3", "Relu", {{2, 3}}));
  CHECK_FALSE(breaks("min_rank = 2", "Relu", {{2, 3}}));
  CHECK(breaks("dtypes = ['i8']", "Relu", {{2}}));
  CHECK_FALSE(breaks("dtypes = ['i8', 'f32']", "Relu", {{2}}));
  CHECK_FALSE(breaks("max_rank = 1\nexcept = 'Relu'", "Relu", {{2, 3}}));
  CHECK(breaks("axes = -1", "Softmax", {{2, 3, 4}}, {{"axis", 1}}));
  CHECK_FALSE(breaks("axes = -1", "Softmax", {{2, 3, 4}}, {{"axis", 2}}));
}

TEST_CASE("limits on broadcasting") {
  CHECK(breaks("broadcast = 'none'", "Add", {{2, 3}, {3}}));
  CHECK_FALSE(breaks("broadcast = 'none'", "Add", {{2, 3}, {}}));
  CHECK(breaks("broadcast = 'equal_rank'", "Add", {{2, 3}, {3}}));
  CHECK_FALSE(breaks("broadcast = 'equal_rank'", "Add", {{2, 3}, {1, 3}}));
  CHECK(breaks("broadcast = 'one_operand'", "Add", {{2, 1}, {1, 3}}));
  CHECK_FALSE(breaks("broadcast = 'one_operand'", "Add", {{2, 3}, {1, 3}}));
  CHECK(breaks("broadcast = 'last_axis'", "Add", {{2, 3, 4}, {3, 1}}));
  CHECK_FALSE(breaks("broadcast = 'last_axis'", "Add", {{2, 3, 4}, {1, 1, 4}}));
}

TEST_CASE("a permute is cheap, dear or illegal") {
  const auto permute = [](const BackendSpec& backend, DType dtype, const Shape& from,
                          const Perm& order) {
    const std::array<TensorType, 2> types{{{dtype, from}, {dtype, permuted(from, order)}}};
    const NodeView view{.op = "Transpose",
                        .inputs = std::span(types).first(1),
                        .outputs = std::span(types).last(1),
                        .order = order};
    return violation(backend, view) ? -1 : Prices(backend).of(view).transposes;
  };
  const BackendSpec npu = backend_of(
      "[limits.large]\nops = 'Transpose'\nmax_product = 65_536\nprice = 2.5\n"
      "[limits.kinds]\nops = 'Transpose'\ndtypes = 'i8'\norders = [[0, 3, 1, 2]]");
  const Perm first{0, 3, 1, 2};
  CHECK(permute(npu, DType::i8, {1, 256, 256, 3}, first) == 1);
  CHECK(permute(npu, DType::i8, {1, 257, 256, 3}, first) == 2.5);
  CHECK(permute(npu, DType::i8, {1, Dim::of(1), Dim::of(2), 3}, first) == 1);
  CHECK(permute(npu, DType::i64, {1, 2, 2, 3}, first) == -1);
  CHECK(permute(npu, DType::i8, {1, 2, 2, 3}, {0, 2, 3, 1}) == -1);
  CHECK(max_rank(BackendSpec::load("cortex-m"), "", "Transpose") == 4);
  CHECK(max_rank(BackendSpec::load("cortex-m"), "", "Relu") == kAnyRank);
  CHECK(max_rank(BackendSpec::load("cadence"), "", "Transpose") == kAnyRank);
  CHECK(max_rank(BackendSpec::load("onnx"), "", "Slice") == 5);
  CHECK(max_rank(BackendSpec::load("onnx"), "", "Slice", Penalty::host) == kAnyRank);
}

TEST_CASE("a hard limit names the node and its tensor, and spares what reads only constants") {
  const BackendSpec backend = backend_of("[limits.small]\nops = 'Relu'\nmax_elements = 4");
  Sketch sketch;
  sketch.add("Relu", {sketch.constant(wave({2, 2, 2}))});
  infer_types(sketch.model, op_table(backend));
  CHECK(count_offenders(sketch.model, backend) == 0);
  sketch.add("Relu", {sketch.input("x", {2, 2, 2})});
  CHECK(
      error_of([&] { optimize(sketch.model, backend); })
          .ends_with(
              "breaks npu's limit 'small': the number of elements is 8, and at most 4 is allowed; "
              "it reads 'x': f32[2,2,2]"));
}

}  // namespace
}  // namespace untwist::test

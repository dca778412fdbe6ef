#include "tools/check/random_graph.hpp"

#include <array>

#include "engine/support/error.hpp"
#include "engine/tensor/perm.hpp"
#include "tools/check/graph_maker.hpp"

namespace untwist::check {
namespace {

class Generator : GraphMaker {
 public:
  Generator(std::uint64_t seed, const OpTable& table) : GraphMaker(seed, table) {}

  Case run() {
    pool_.push_back(input(random_dims(between(2, 4))));
    for (auto steps = between(3, 14); steps > 0; --steps) {
      const Known from = chance(3) ? pick(pool_) : pool_.back();
      try {
        const Known made = step(chance(2) ? transposed(from) : from);
        if (made.rank() >= 1 && made.rank() <= 5 && made.data->size() <= kMostElements) {
          pool_.push_back(made);
        }
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the step did not fit.
      }
    }
    builder_.output("out", transposed(pool_.back()).id);
    for (auto extra = between(0, 2); extra > 0; --extra) {
      const Known chosen = pick(pool_);
      builder_.output("out" + std::to_string(extra),
                      (chance(2) ? transposed(chosen) : op("Identity", {chosen})).id);
    }
    return {builder_.finish(), inputs_};
  }

 private:
  static constexpr std::int64_t kMostElements = 1500;

  /// A tensor of this shape: one at hand, a constant or an input, perhaps behind a permute.
  Known tensor(const Ints& dims) {
    Known old = pick(pool_);
    if (old.dims() == dims) return old;
    if (dims.size() < 2 || chance(2)) return chance(2) ? constant(numbers(dims)) : input(dims);
    const Perm perm = random_perm(std::ssize(dims));
    const Ints before = composed(dims, inverted(perm));
    const Known source = old.dims() == before ? old
                         : chance(3)          ? constant(numbers(before))
                                              : input(before);
    return op("Transpose", {source}, {{"perm", perm}});
  }

  /// For an op whose `axes` became an operand at opset `since`.
  Known with_axes(const char* name, const Known& x, const Ints& axes, int since,
                  Attributes rest = {}) {
    if (opset_ >= since) return op(name, {x, ints(axes)}, rest);
    rest.push_back({"axes", axes});
    return op(name, {x}, rest);
  }
  Known transposed(const Known& x) {
    if (chance(12)) return op("Transpose", {x});
    return op("Transpose", {x}, {{"perm", random_perm(x.rank())}});
  }
  Known reshaped(const Known& x, Ints dims) {
    if (!dims.empty() && chance(3)) dims[between(0, std::ssize(dims) - 1)] = -1;
    if (!dims.empty() && x.rank() > 0 && dims[0] == x.dims()[0] && chance(2)) dims[0] = 0;
    return op("Reshape", {x, ints(dims)});
  }

  // Steps.

  Known step(const Known& x) {
    using G = Generator;
    static constexpr std::array kSteps{
        &G::unary,   &G::broadcast, &G::broadcast, &G::regroup,   &G::shuffle, &G::window,
        &G::concat,  &G::split,     &G::slice,     &G::pad,       &G::grow,    &G::gather,
        &G::reduce,  &G::along,     &G::normalise, &G::quantised, &G::dense,   &G::product,
        &G::product, &G::convolve,  &G::convolve,  &G::pool,      &G::by_shape};
    return (this->*kSteps[between(0, kSteps.size() - 1)])(x);
  }

  Known unary(const Known& x) {
    if (chance(5)) return op("Cast", {x}, {{"to", 1}});
    return op(one_of({"Relu", "Tanh", "Sigmoid", "Neg", "Abs"}), {x});
  }

  Known narrower(const Known& x) {
    Ints dims(x.dims().begin() + (chance(2) ? 0 : between(0, x.rank())), x.dims().end());
    const bool thin = chance(2);
    for (std::int64_t& size : dims) size = thin && chance(2) ? 1 : size;
    return tensor(dims);
  }

  Known broadcast(const Known& x) {
    if (chance(6)) return op("Where", {op("Greater", {x, narrower(x)}), narrower(x), x});
    if (chance(8)) return op("Sum", {narrower(x), x, narrower(x), x});
    Ints wider = x.dims();
    wider.insert(wider.begin(), pick(sizes_));
    const Known other = chance(10) ? tensor(wider) : narrower(x);
    const char* name = one_of({"Add", "Sub", "Mul", "Max"});
    return op("Tanh", {chance(2) ? op(name, {x, other}) : op(name, {other, x})});
  }

  Known regroup(const Known& x) {
    if (chance(5)) return op("Flatten", {x}, {{"axis", any_axis(x)}});
    if (chance(4)) return with_axes("Unsqueeze", x, {between(0, x.rank())}, 13);
    return reshaped(x, factors(x, true));
  }

  Known shuffle(const Known& x) {
    return reshaped(transposed(reshaped(x, factors(x, false))), x.dims());
  }

  /// Moves factors of the rows, does something to each row, and moves them back.
  Known window(const Known& x) {
    Ints dims = factors(x, false);
    Perm perm = random_perm(std::ssize(dims) - 1);
    perm.push_back(std::ssize(perm));
    const Perm back = inverted(perm);
    const Known moved = op("Transpose", {reshaped(x, dims)}, {{"perm", perm}});
    Known rows = reshaped(moved, {moved.data->size() / dims.back(), dims.back()});
    rows = op("MatMul", {rows, constant(numbers({dims.back(), dims.back()}))});
    rows = op("Tanh", {op("Add", {rows, constant(numbers({dims.back()}))})});
    return reshaped(op("Transpose", {reshaped(rows, moved.dims())}, {{"perm", back}}), x.dims());
  }

  Known concat(const Known& x) {
    const std::int64_t axis = any_axis(x);
    std::vector<Known> parts{x};
    for (auto count = between(1, 3); count > 0; --count) {
      Ints dims = x.dims();
      if (chance(2)) dims[axis] = pick(sizes_);
      parts.push_back(tensor(dims));
    }
    const Known joined = op("Concat", parts, {{"axis", signed_axis(axis, x)}});
    return chance(3) ? shuffle(joined) : joined;
  }

  Known split(const Known& x) {
    const std::int64_t axis = any_axis(x);
    const std::int64_t size = x.dims()[axis];
    if (size < 2) return x;
    const std::int64_t first = between(1, size - 1);
    Attributes attributes{{"axis", signed_axis(axis, x)}};
    std::vector<Known> operands{x};
    if (opset_ >= 18 && size > 2 && chance(2)) {
      attributes.push_back({"num_outputs", 2});
    } else if (opset_ >= 13) {
      operands.push_back(ints({first, size - first}));
    } else if (2 * first != size) {
      attributes.push_back({"split", Ints{first, size - first}});
    }
    const std::vector<Known> parts = results(2, "Split", operands, attributes);
    pool_.push_back(parts[0]);
    return parts[1];
  }

  Known slice(const Known& x) {
    if (chance(4)) return op("Slice", {x, ints({0}), ints({2})});
    const std::int64_t axis = any_axis(x);
    const bool reverses = chance(3);
    return op("Slice", {x, ints({reverses ? -1 : between(0, x.dims()[axis] - 1)}),
                        ints({reverses ? -99 : 99}), ints({signed_axis(axis, x)}),
                        ints({reverses ? -1 : between(1, 2)})});
  }

  Known pad(const Known& x) {
    const Ints axes = opset_ >= 18 && chance(2) ? some_axes(x) : Ints{};
    Ints pads(2 * (axes.empty() ? x.rank() : axes.size()));
    for (std::int64_t& amount : pads) amount = chance(3) ? 1 : 0;
    std::vector<Known> operands{x, ints(pads)};
    if (!axes.empty()) operands.insert(operands.end(), {Known{}, ints(axes)});
    return op("Pad", operands, {{"mode", std::string(one_of({"constant", "edge"}))}});
  }

  Known grow(const Known& x) {
    Ints counts(x.rank(), 1);
    counts[any_axis(x)] = 2;
    if (chance(2)) return op("Tile", {x, ints(counts)});
    Ints dims = x.dims();
    for (std::int64_t& size : dims) size = size == 1 ? pick(sizes_) : chance(2) ? 1 : size;
    if (chance(2)) dims.insert(dims.begin(), pick(sizes_));
    return op("Expand", {x, ints(dims)});
  }

  Known gather(const Known& x) {
    const std::int64_t axis = any_axis(x);
    const bool elements = chance(3);
    const Known indices = constant(numbers(elements ? x.dims() : random_dims(between(0, 2)),
                                           DType::i64, 0, static_cast<double>(x.dims()[axis])));
    return op(elements ? "GatherElements" : "Gather", {x, indices},
              {{"axis", signed_axis(axis, x)}});
  }

  Known reduce(const Known& x) {
    const Attribute keep{"keepdims", between(0, 1)};
    if (chance(5)) {
      const Known place = op("ArgMax", {x}, {keep, {"axis", signed_axis(any_axis(x), x)}});
      return op("Cast", {place}, {{"to", 1}});
    }
    const char* name = one_of({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"});
    const Known reduced =
        with_axes(name, x, some_axes(x), name == std::string("ReduceSum") ? 13 : 18, {keep});
    return reduced.rank() == x.rank() && chance(2) ? op("Sub", {x, reduced}) : reduced;
  }

  Known along(const Known& x) {
    const std::int64_t axis = signed_axis(any_axis(x), x);
    if (chance(4)) return op("CumSum", {x, constant(make_integers(DType::i64, {}, Ints{axis}))});
    if (chance(4)) return results(2, "TopK", {x, ints({1})}, {{"axis", axis}})[0];
    if (x.rank() > 1 && chance(4)) return op("Softmax", {x});
    return op(one_of({"Softmax", "LogSoftmax"}), {x}, {{"axis", axis}});
  }

  Known normalise(const Known& x) {
    if (opset_ < 17) return x;
    if (x.rank() > 1 && chance(4)) return op("Trilu", {x});
    const std::int64_t axis = chance(2) ? x.rank() - 1 : any_axis(x);
    const Ints dims(x.dims().begin() + axis, x.dims().end());
    const Attributes attributes{{"axis", signed_axis(axis, x)}, {"epsilon", 0.1F}};
    return op("LayerNormalization", {x, constant(numbers(dims)), constant(numbers(dims))},
              attributes);
  }

  Known requantise(const Known& x) {
    const std::int64_t axis = any_axis(x);
    Attributes attributes;
    Ints dims;
    if (opset_ >= 13 && chance(2) && x.rank() > 0) {
      attributes.push_back({"axis", signed_axis(axis, x)});
      dims = {x.dims()[axis]};
      if (opset_ >= 21 && chance(2)) {
        attributes.push_back({"block_size", 2});
        dims = x.dims();
        dims[axis] = (dims[axis] + 1) / 2;
      }
    }
    const Known scale = constant(numbers(dims, DType::f32, 0.05, 0.2));
    const Known zero = constant(numbers(dims, DType::i8, -5, 5));
    return op("DequantizeLinear", {op("QuantizeLinear", {x, scale, zero}, attributes), scale, zero},
              attributes);
  }

  Known quantised(const Known& x) {
    if (chance(4)) {  // A transpose in a unit of its own.
      const Known scale = constant(numbers({}, DType::f32, 0.05, 0.2));
      const auto pair = [&](const Known& y) {
        return op("DequantizeLinear", {op("QuantizeLinear", {y, scale}), scale});
      };
      return pair(op("Transpose", {pair(x)}, {{"perm", random_perm(x.rank())}}));
    }
    const Known entered = requantise(x);
    return requantise(chance(2) ? convolve(entered)
                                : op("Add", {entered, requantise(narrower(x))}));
  }

  Known weights(const Ints& dims) {
    if (opset_ < 13 || !chance(4)) return chance(6) ? tensor(dims) : constant(numbers(dims));
    const std::int64_t axis = between(0, 1);
    return op("DequantizeLinear",
              {constant(numbers(dims, DType::i8, -9, 9)),
               constant(numbers({dims[axis]}, DType::f32, 0.05, 0.2))},
              {{"axis", axis}});
  }

  Known dense(const Known& x) {
    const std::int64_t width = pick(sizes_) * pick(sizes_);
    if (chance(2)) {
      const Known product = op("MatMul", {x, weights({x.dims().back(), width})});
      return chance(2) ? regroup(product) : product;
    }
    const Known matrix = op("Flatten", {x}, {{"axis", any_axis(x)}});
    const std::int64_t flip_a = between(0, 1);
    const std::int64_t flip_b = between(0, 1);
    const std::int64_t inner = matrix.dims()[1 - flip_a];
    const Known right = weights(flip_b != 0 ? Ints{width, inner} : Ints{inner, width});
    const Known addend = tensor(chance(2) ? Ints{width} : Ints{matrix.dims()[flip_a], width});
    return op("Gemm", {matrix, right, addend},
              {{"transA", flip_a}, {"transB", flip_b}, {"alpha", 0.5F}});
  }

  Known product(const Known& x) {
    if (x.rank() < 2) return x;
    Ints dims(x.dims().begin() + (chance(3) ? between(0, x.rank() - 2) : 0), x.dims().end() - 2);
    for (std::int64_t& size : dims) size = size == 1 ? pick(sizes_) : chance(5) ? 1 : size;
    const bool on_left = chance(2);
    const Ints matrix =
        on_left ? Ints{x.dims().back(), pick(sizes_)} : Ints{pick(sizes_), x.dims()[x.rank() - 2]};
    dims.insert(dims.end(), matrix.begin(), matrix.end());
    const Known other = tensor(dims);
    return op("Tanh", {on_left ? op("MatMul", {x, other}) : op("MatMul", {other, x})});
  }

  Known convolve(const Known& x) {
    if (x.rank() < 3) return x;
    Ints kernel;
    Attributes attributes = window_attributes(x, kernel);
    const std::int64_t channels = x.dims()[1];
    const std::int64_t groups = chance(4) ? channels : channels % 2 == 0 && chance(4) ? 2 : 1;
    const std::int64_t each = groups > 1 && chance(2) ? 1 : pick(sizes_);
    const bool up = chance(5);
    kernel.insert(kernel.begin(), {up ? channels : groups * each, up ? each : channels / groups});
    attributes.push_back({"group", groups});
    return op(up ? "ConvTranspose" : "Conv",
              {x, weights(kernel), constant(numbers({groups * each}))}, attributes);
  }

  Known pool(const Known& x) {
    if (x.rank() < 3) return x;
    const auto channel = [&] { return constant(numbers({x.dims()[1]}, DType::f32, 0.5, 2)); };
    if (chance(4)) return op("BatchNormalization", {x, channel(), channel(), channel(), channel()});
    if (chance(5))
      return op("InstanceNormalization", {x, channel(), channel()}, {{"epsilon", 0.1F}});
    if (chance(3)) return op(one_of({"GlobalAveragePool", "GlobalMaxPool"}), {x});
    Ints kernel;
    const Attributes window = window_attributes(x, kernel);
    return op(one_of({"MaxPool", "AveragePool"}), {x}, window);
  }

  /// Flattens, works, and goes back by sizes that are read at run time.
  Known by_shape(const Known& x) {
    const Known flat = op("Flatten", {x}, {{"axis", any_axis(x)}});
    const Known worked = op("Transpose", {unary(op("Transpose", {flat}))});
    return op("Reshape", {worked, op("Shape", {x})});
  }

  std::vector<Known> pool_;
};

}  // namespace

Case random_case(std::uint64_t seed) { return Generator(seed, OpTable::standard()).run(); }

}  // namespace untwist::check

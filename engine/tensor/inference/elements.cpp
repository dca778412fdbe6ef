// Follows the contents of small tensors through the arithmetic with which exports compute sizes.
// The interpreter does the work wherever it can: on the numbers if they are all static, and on
// their positions for an op that only moves them.
#include <algorithm>
#include <initializer_list>
#include <limits>

#include "engine/support/error.hpp"
#include "engine/tensor/inference/subject.hpp"
#include "engine/tensor/interpreter/indexing.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"

namespace untwist::inference {
namespace {

/// Scales and the like. Larger float tensors are data, which has no bearing on sizes.
constexpr std::size_t kMaxFloats = 8;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

bool has_elements(DType dtype) {
  return dtype == DType::boolean || (is_integer(dtype) && dtype != DType::u64);
}

bool only_moves(const Subject& subject) {
  using enum OpKind;
  const OpKind kind = subject.row.kind;
  return kind == transpose || kind == concat || kind == split || kind == tile || kind == expand ||
         kind == gather || subject.node.op == "Slice";
}

class Follower {
 public:
  Follower(const Subject& subject, const std::vector<Opset>& opsets, const OpTable& table)
      : site_(subject),
        sizes_(subject.sizes),
        node_(subject.node),
        opsets_(opsets),
        table_(table) {}

  void follow() {
    GraphValue& first = result(0);
    if (site_.row.kind == OpKind::shape) {
      first.elements = sizes_read();
    } else if (site_.row.kind == OpKind::view && site_.elements(0) != nullptr) {
      if (site_.length(0) == small_count(first.type.shape)) first.elements = *site_.elements(0);
    } else if (is_all_static()) {
      fold();
    } else if (only_moves(site_)) {
      move();
    } else {
      first.elements = compute(first.type);
    }
  }

 private:
  GraphValue& result(std::size_t k) const { return site_.graph.values[node_.outputs[k]]; }

  std::optional<Elements> sizes_read() const {
    const Shape* shape = site_.shape(0);
    if (shape == nullptr) return {};
    if (node_.op == "Size") return Elements{sizes_.product(*shape)};
    const auto [first, end] = shape_range(node_, shape->size());
    return Elements(shape->begin() + first, shape->begin() + end);
  }

  bool is_all_static() const {
    for (std::size_t k = 0; k < node_.inputs.size(); ++k) {
      if (!site_.has(k)) continue;
      const GraphValue& value = site_.operand(k);
      const bool known = value.constant || site_.floats[node_.inputs[k]] ||
                         (value.elements && is_static(*value.elements));
      if (!known || !site_.length(k)) return false;
    }
    return true;
  }

  /// The node's results; none if they do not have the shapes that were inferred.
  std::vector<TensorPtr> run(std::span<const TensorPtr> operands) const {
    auto tensors = untwist::fold(node_, operands, opsets_, table_);
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      if (tensors[k]->dims != static_ints(*result(k).type.shape)) return {};
    }
    return tensors;
  }

  void fold() const {
    const TensorType& type = result(0).type;
    if (is_float(type.dtype) && *small_count(type.shape) > kMaxFloats) return;
    std::vector<DType> types{type.dtype};
    std::vector<TensorPtr> operands(node_.inputs.size());
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (site_.has(k)) types.push_back(site_.operand(k).type.dtype);
    }
    if (!may_fold(node_, types, true)) return;
    for (std::size_t k = 0; k < operands.size(); ++k) operands[k] = site_.data(k);
    const auto tensors = run(operands);
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      if (tensors[k]->dtype != result(k).type.dtype) continue;
      set_elements(result(k), *tensors[k]);
      // Runtimes may keep narrower floats in f32 from one op to the next.
      if (is_float(tensors[k]->dtype) && bit_width(tensors[k]->dtype) >= 32) {
        site_.floats[node_.outputs[k]] = tensors[k];
      }
    }
  }

  void move() const {
    bool knows_any = false;
    for (std::size_t k = 0; k < node_.inputs.size(); ++k) {
      if (!site_.has(k)) continue;
      if (site_.row.role(k) == Role::data ? !site_.length(k) : !site_.ints(k)) return;
      knows_any |= site_.row.role(k) == Role::data && site_.elements(k) != nullptr;
    }
    if (!knows_any || (is_float(result(0).type.dtype) && node_.op == "Concat")) return;
    Elements pool;
    std::vector<TensorPtr> operands(node_.inputs.size());
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (site_.row.role(k) != Role::data) {
        operands[k] = site_.data(k);
        continue;
      }
      const std::int64_t first = std::ssize(pool);
      for (std::size_t i = 0; i < site_.length(k); ++i) {
        pool.push_back(site_.elements(k) ? (*site_.elements(k))[i] : sizes_.fresh_signed());
      }
      operands[k] = make_integers(DType::i64, *static_ints(*site_.shape(k)),
                                  count_up(first, std::ssize(pool)));
    }
    const auto tensors = run(operands);
    for (std::size_t k = 0; k < tensors.size(); ++k) {
      Elements& moved = result(k).elements.emplace();
      for (const std::int64_t position : to_ints(*tensors[k])) moved.push_back(pool[position]);
    }
  }

  /// Nothing if the type cannot hold the element, which is a whole number, exactly.
  std::optional<Dim> cast(const Dim& element, DType to) const {
    const auto fits = [&](std::int64_t most) {
      return element.coefficient() >= -most && element.coefficient() <= most;
    };
    if (to == DType::i64) return element;
    if ((to == DType::i32 || to == DType::f64) && fits(std::numeric_limits<std::int32_t>::max())) {
      return element;
    }
    if (to != DType::f32) return {};
    if (element.is_static() && fits(1 << 24)) return element;
    return sizes_.derived("f32", {element}, !sizes_.is_nonnegative(element));
  }

  std::optional<bool> is_less(const Dim& a, const Dim& b) const {
    if (sizes_.at_most(b, a)) return false;
    if (a.is_static() && a.coefficient() < 0 && sizes_.is_nonnegative(b)) return true;
    if (b.is_static() && b.coefficient() > 0 && sizes_.at_most(a, b.coefficient() - 1)) return true;
    return {};
  }

  std::optional<Dim> compare(const Dim& a, const Dim& b) const {
    const std::string& op = node_.op;
    if (op == "Equal") {
      if (a == b) return 1;
      return is_less(a, b) == true || is_less(b, a) == true ? std::optional<Dim>(0) : std::nullopt;
    }
    const auto less = op == "Less" || op == "GreaterOrEqual" ? is_less(a, b) : is_less(b, a);
    if (!less) return {};
    return *less != op.ends_with("Equal") ? 1 : 0;
  }

  std::optional<Dim> divide(const Dim& a, const Dim& b) const {
    if (const auto exact = a.over(b)) return exact;
    if (!sizes_.is_nonnegative(a) || !sizes_.is_nonnegative(b) || b == 0) return {};
    if (b.is_static()) return sizes_.floor_divide(a, 0, b.coefficient());
    return sizes_.derived("div", {a, b});
  }

  std::optional<Dim> apply(std::span<const Dim> x) const {
    const std::string& op = node_.op;
    if (x.size() == 1 && op == "Neg") return sizes_.multiply(x[0], -1);
    if (x.size() == 3 && op == "Where" && (x[0].is_static() || x[1] == x[2])) {
      return x[0] == 0 ? x[2] : x[1];
    }
    if (x.size() == 1 && op == "Abs" && sizes_.is_nonnegative(x[0])) return x[0];
    if (x.size() != 2) return {};
    if (op == "Add") return sizes_.add(x[0], x[1]);
    if (op == "Sub") return sizes_.subtract(x[0], x[1]);
    if (op == "Mul") return sizes_.multiply(x[0], x[1]);
    if (op == "Div") return divide(x[0], x[1]);
    if (op == "Mod") {
      if (x[0].over(x[1])) return 0;
      if (!sizes_.is_nonnegative(x[0]) || !sizes_.is_nonnegative(x[1]) || x[1] == 0) return {};
      return is_static(x) ? x[0].coefficient() % x[1].coefficient() : sizes_.derived("mod", x);
    }
    if (op != "Min" && op != "Max") return compare(x[0], x[1]);
    if (sizes_.at_most(x[0], x[1])) return x[op == "Min" ? 0 : 1];
    if (sizes_.at_most(x[1], x[0])) return x[op == "Min" ? 1 : 0];
    return {};
  }

  std::optional<Elements> compute(const TensorType& type) const {
    if (site_.elements(0) == nullptr) return {};
    const bool casts = is_one_of(node_, {"Cast", "CastLike"});
    const DType from = site_.operand(node_.op == "Where" ? 1 : 0).type.dtype;
    if (!casts && from != DType::i64 && from != DType::i32) return {};
    if (node_.op == "ReduceProd" && small_count(type.shape) == 1) {
      return Elements{sizes_.product(*site_.elements(0))};
    }
    if (!casts &&
        !is_one_of(node_, {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Where",
                           "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"})) {
      return {};
    }
    // One list of arguments for each element of the result.
    std::vector<Elements> arguments(*small_count(type.shape));
    for (std::size_t k = 0; k < (casts ? 1 : node_.inputs.size()); ++k) {
      if (site_.elements(k) == nullptr) return {};
      const Ints at =
          kernels::broadcast_offsets(*static_ints(*site_.shape(k)), *static_ints(*type.shape));
      for (std::size_t i = 0; i < at.size(); ++i)
        arguments[i].push_back((*site_.elements(k))[at[i]]);
    }
    Elements elements;
    for (const Elements& x : arguments) {
      std::optional<Dim> element = casts ? x[0] : apply(x);
      if (element && (casts || type.dtype == DType::i32)) element = cast(*element, type.dtype);
      if (!element && is_float(type.dtype)) return {};
      elements.push_back(element ? *element : sizes_.fresh_signed());
    }
    return elements;
  }

  const Subject& site_;
  Sizes& sizes_;
  const Node& node_;
  const std::vector<Opset>& opsets_;
  const OpTable& table_;
};

}  // namespace

void set_elements(GraphValue& value, const Tensor& data) {
  if (!has_elements(data.dtype) || !small_count(value.type.shape)) return;
  const Ints numbers = to_ints(data);
  value.elements.emplace(numbers.begin(), numbers.end());
}

void infer_elements(const Subject& subject, const std::vector<Opset>& opsets,
                    const OpTable& table) {
  if (!subject.node.domain.empty() || subject.row.impure) return;
  for (const ValueId output : subject.node.outputs) {
    if (output == kNoValue) return;
    const TensorType& type = subject.graph.values[output].type;
    if (!small_count(type.shape) || !(has_elements(type.dtype) || is_float(type.dtype))) return;
  }
  try {
    Follower(subject, opsets, table).follow();
  } catch (const InputError&) {
    // An overflow in sizes: what a runtime makes of that is its own affair.
    for (const ValueId output : subject.node.outputs) subject.graph.values[output].elements.reset();
  }
}

}  // namespace untwist::inference

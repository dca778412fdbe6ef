#include "engine/tensor/inference/sizes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/support/error.hpp"
#include "engine/tensor/attributes.hpp"

namespace untwist::inference {
namespace {

/// A longer sum or broadcast is not remembered, so that a chain of them takes linear time.
constexpr std::size_t kMaxTerms = 8;

Dim take(std::optional<Dim> symbol) {
  if (!symbol) throw OutOfSymbols{};
  return *symbol;
}

Dim with_coefficient(const Dim& dim, std::int64_t coefficient) {
  Dim result(coefficient);
  for (const Symbol symbol : dim.symbols()) result = *result.times(Dim::of(symbol));
  return result;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

Sizes::Facts& Sizes::facts(const Dim& symbol) {
  const Symbol index = symbol.symbols().front();
  if (index >= facts_.size()) facts_.resize(index + 1);
  return facts_[index];
}

const Sizes::Facts* Sizes::known(const Dim& dim) const {
  const auto symbols = dim.symbols();
  return symbols.size() == 1 && symbols[0] < facts_.size() ? &facts_[symbols[0]] : nullptr;
}

Dim Sizes::fresh() { return take(symbols_.fresh()); }

Dim Sizes::fresh_signed() {
  const Dim symbol = fresh();
  facts(symbol).is_signed = true;
  return symbol;
}

Dim Sizes::derived(std::string_view function, std::span<const Dim> arguments, bool is_signed) {
  std::string formula(is_signed ? "signed " : "");
  formula += function;
  for (const Dim& argument : arguments) {
    (formula += ' ') += std::to_string(argument.coefficient());
    for (const Symbol symbol : argument.symbols()) (formula += '*') += std::to_string(symbol);
  }
  const Dim symbol = take(symbols_.derived(formula));
  facts(symbol).is_signed = is_signed;
  return symbol;
}

bool Sizes::has_signed_symbol(const Dim& dim) const {
  return !dim.is_static() && std::ranges::any_of(dim.symbols(), [&](Symbol symbol) {
    return symbol < facts_.size() && facts_[symbol].is_signed;
  });
}

bool Sizes::is_nonnegative(const Dim& dim) const {
  return dim.coefficient() >= 0 && !has_signed_symbol(dim);
}

bool Sizes::at_most(const Dim& a, const Dim& b) const {
  if (a.is_static() && b.is_static()) return a.coefficient() <= b.coefficient();
  if (a.is_static() && a.coefficient() <= 0 && is_nonnegative(b)) return true;
  Sum difference;
  return add_to(difference, b, 1) && add_to(difference, a, -1) &&
         std::ranges::all_of(difference, [&](const Dim& term) { return is_nonnegative(term); });
}

Dim Sizes::as_size(const Dim& dim) {
  if (is_nonnegative(dim)) return dim;
  if (dim.is_static()) throw InputError(fmt::format("a size would be {}", dim.coefficient()));
  Sum sum;
  return add_to(sum, dim, 1) ? from_sum(sum, true) : fresh();
}

/// Adds factor * dim. False on overflow.
bool Sizes::add_to(Sum& sum, const Dim& dim, std::int64_t factor) const {
  std::span<const Dim> terms(&dim, 1);
  if (const Facts* facts = known(dim); facts != nullptr && !facts->sum.empty()) {
    if (__builtin_mul_overflow(factor, dim.coefficient(), &factor)) return false;
    terms = facts->sum;
  }
  for (const Dim& term : terms) {
    std::int64_t coefficient = 0;
    if (__builtin_mul_overflow(term.coefficient(), factor, &coefficient)) return false;
    auto at = std::ranges::find_if(sum, [&](const Dim& each) {
      return !std::ranges::lexicographical_compare(each.symbols(), term.symbols());
    });
    if (at != sum.end() && std::ranges::equal(at->symbols(), term.symbols())) {
      if (__builtin_add_overflow(coefficient, at->coefficient(), &coefficient)) return false;
      at = sum.erase(at);
    }
    if (coefficient != 0) sum.insert(at, with_coefficient(term, coefficient));
  }
  return true;
}

Dim Sizes::from_sum(const Sum& sum, bool is_size) {
  if (sum.empty()) return 0;
  const bool nonnegative =
      std::ranges::all_of(sum, [&](const Dim& term) { return is_nonnegative(term); });
  if (sum.size() == 1 && (nonnegative || !is_size)) return sum[0];
  const Dim symbol = derived("sum", sum, !nonnegative && !is_size);
  if (sum.size() <= kMaxTerms) facts(symbol).sum = sum;
  return symbol;
}

Dim Sizes::add(const Dim& a, const Dim& b) {
  if (a == 0) return b;
  if (b == 0) return a;
  if (a.is_static() && b.is_static()) {
    std::int64_t total = 0;
    require(!__builtin_add_overflow(a.coefficient(), b.coefficient(), &total), "a size overflows");
    return total;
  }
  Sum sum;
  if (!add_to(sum, a, 1) || !add_to(sum, b, 1)) return fresh_signed();
  return from_sum(sum, is_nonnegative(a) && is_nonnegative(b));
}

Dim Sizes::multiply(const Dim& a, const Dim& b) {
  if (const auto exact = a.times(b)) return *exact;
  require(!a.is_static() || !b.is_static(), "a size overflows");
  return derived("times", {std::min(a, b), std::max(a, b)},
                 !is_nonnegative(a) || !is_nonnegative(b));
}

Dim Sizes::product(std::span<const Dim> dims) {
  if (std::ranges::find(dims, Dim(0)) != dims.end()) return 0;
  Dim total = 1;
  for (const Dim& dim : dims) total = multiply(total, dim);
  return total;
}

Dim Sizes::floor_divide(const Dim& a, std::int64_t offset, std::int64_t divisor) {
  if (divisor == 1) return add(a, offset);
  if (a.is_static()) return floor_quotient(add(a, offset).coefficient(), divisor);
  Sum sum;
  if (!add_to(sum, a, 1) || !add_to(sum, offset, 1)) return fresh_signed();
  // The multiples of the divisor come out of the floor, which gives equal sizes one formula.
  Dim whole = 0;
  Sum rest;
  for (const Dim& term : sum) {
    const std::int64_t remainder = term.coefficient() % divisor;
    if (remainder == 0 || term.is_static()) {
      whole = add(whole, with_coefficient(term, floor_quotient(term.coefficient(), divisor)));
    }
    if (remainder == 0) continue;
    rest.push_back(!term.is_static() ? term : remainder < 0 ? remainder + divisor : remainder);
  }
  if (is_static(rest)) return whole;
  const bool is_signed = !std::ranges::all_of(rest, [&](auto& t) { return is_nonnegative(t); });
  rest.emplace_back(divisor);
  const Dim quotient = add(whole, derived("floor", rest, is_signed));
  return offset >= 0 && is_nonnegative(a) ? as_size(quotient) : quotient;
}

Dim Sizes::divide_exactly(const Dim& a, const Dim& b) {
  if (const auto exact = a.over(b)) return *exact;
  if (b == 0 || (a.is_static() && b.is_static())) {
    throw InputError(fmt::format("{} elements cannot be divided by {}", symbols_.to_string(a),
                                 symbols_.to_string(b)));
  }
  Dim common = std::gcd(a.coefficient(), b.coefficient());
  for (const Symbol symbol : b.symbols()) {
    const Dim wider = *common.times(Dim::of(symbol));
    if (a.over(wider)) common = wider;
  }
  const Dim top = *a.over(common);
  const Dim bottom = *b.over(common);
  if (bottom.is_static()) return floor_divide(top, 0, bottom.coefficient());
  return derived("over", {top, bottom});
}

Dim Sizes::capped(const Dim& size, std::int64_t bound) {
  const Dim symbol = derived("min", {size, bound});
  if (bound >= 2) facts(symbol).uncapped = size;
  return symbol;
}

Dim Sizes::unify(const Dim& a, const Dim& b) const {
  if (a != b && a.is_static() && b.is_static()) {
    throw InputError(
        fmt::format("sizes {} and {} must be equal", a.coefficient(), b.coefficient()));
  }
  return b.is_static() ? b : a;
}

Dim Sizes::broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_static() && b.is_static()) {
    throw InputError(
        fmt::format("sizes {} and {} do not broadcast", a.coefficient(), b.coefficient()));
  }
  if (a.is_static() || b.is_static()) return unify(a, b);
  std::vector<Dim> parts;
  for (const auto& [one, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Facts* facts = one.is_symbol() ? known(one) : nullptr;
    // min(n, bound) is 1 only where n is.
    if (facts != nullptr && facts->uncapped == other) return other;
    if (facts == nullptr || facts->parts.empty()) {
      parts.push_back(one);
    } else {
      parts.insert(parts.end(), facts->parts.begin(), facts->parts.end());
    }
  }
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  // A multiple of 2 or more is never 1, so it is never stretched.
  const auto rigid = std::ranges::find_if(parts, [](auto& part) { return part.coefficient() > 1; });
  if (rigid != parts.end()) return *rigid;
  const Dim symbol = derived("broadcast", parts);
  if (parts.size() <= kMaxTerms) facts(symbol).parts = std::move(parts);
  return symbol;
}

void Sizes::broadcast_into(Shape& shape, std::span<const Dim> other) {
  if (shape.size() < other.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto at = shape.end() - std::ssize(other);
  for (const Dim& dim : other) {
    *at = broadcast(*at, dim);
    ++at;
  }
}

void Sizes::settle(Shape& shape) {
  for (Dim& dim : shape) {
    if (dim.coefficient() < 0) dim = fresh();
    if (dim.is_symbol()) facts(dim).has_been_an_axis = true;
  }
  const auto is_new = [&](Symbol symbol) { return !facts(Dim::of(symbol)).has_been_an_axis; };
  for (Dim& dim : shape) {
    if (dim.is_static() || std::ranges::none_of(dim.symbols(), is_new)) continue;
    dim = derived("axis", {dim});
    facts(dim).has_been_an_axis = true;
  }
}

}  // namespace untwist::inference

#include "engine/tensor/dim.hpp"

#include <algorithm>
#include <limits>

namespace untwist {

Dim Dim::of(Symbol symbol) {
  Dim dim;
  dim.symbols_[0] = symbol;
  return dim;
}

std::span<const Symbol> Dim::symbols() const {
  return {symbols_.begin(), std::find(symbols_.begin(), symbols_.end(), 0)};
}

std::optional<Dim> Dim::with_both_symbols(std::int64_t coefficient, const Dim& other) const {
  Dim product(coefficient);
  const auto a = symbols();
  const auto b = other.symbols();
  if (a.size() + b.size() > kMaxSymbols) return {};
  std::merge(a.begin(), a.end(), b.begin(), b.end(), product.symbols_.begin());
  return product;
}

std::optional<Dim> Dim::over(const Dim& divisor) const {
  if (divisor == 1) return *this;
  if (divisor.coefficient_ == -1 && coefficient_ == std::numeric_limits<std::int64_t>::min()) {
    return {};
  }
  if (divisor.coefficient_ == 0 || coefficient_ % divisor.coefficient_ != 0) return {};
  Dim quotient(coefficient_ / divisor.coefficient_);
  if (is_static() && divisor.is_static()) return quotient;
  const auto a = symbols();
  const auto b = divisor.symbols();
  if (!std::includes(a.begin(), a.end(), b.begin(), b.end())) return {};
  std::set_difference(a.begin(), a.end(), b.begin(), b.end(), quotient.symbols_.begin());
  return quotient;
}

std::optional<Dim> element_count(std::span<const Dim> shape) {
  std::int64_t known = 1;
  for (; !shape.empty() && shape[0].is_static(); shape = shape.subspan(1)) {
    if (__builtin_mul_overflow(known, shape[0].coefficient(), &known)) return {};
  }
  std::optional<Dim> count = Dim(known);
  for (const Dim& dim : shape) {
    if (count) count = count->times(dim);
  }
  return count;
}

bool is_static(std::span<const Dim> shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& dim) { return dim.is_static(); });
}

std::vector<std::int64_t> static_sizes(std::span<const Dim> dims) {
  std::vector<std::int64_t> sizes(dims.size());
  std::ranges::transform(dims, sizes.begin(), &Dim::coefficient);
  return sizes;
}

std::optional<Dim> SymbolTable::named(std::string_view name) {
  return intern("n" + std::string(name), name);
}

std::optional<Dim> SymbolTable::derived(std::string_view formula) {
  return intern("d" + std::string(formula), {});
}

std::optional<Dim> SymbolTable::fresh() {
  if (names_.size() == std::numeric_limits<Symbol>::max()) return {};
  names_.emplace_back();
  return Dim::of(static_cast<Symbol>(names_.size()));
}

std::optional<Dim> SymbolTable::intern(std::string key, std::string_view name) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second;
  const auto dim = fresh();
  if (dim) {
    names_.back() = name;
    by_key_.emplace(std::move(key), *dim);
  }
  return dim;
}

std::string SymbolTable::to_string(const Dim& dim) const {
  std::string text;
  if (dim.is_static() || dim.coefficient() != 1) text = std::to_string(dim.coefficient());
  for (const Symbol symbol : dim.symbols()) {
    if (!text.empty()) text += '*';
    if (name(symbol).empty()) text += '?';
    text += name(symbol).empty() ? std::to_string(symbol) : name(symbol);
  }
  return text;
}

std::string SymbolTable::to_string(std::span<const Dim> shape) const {
  std::string text = "[";
  for (const Dim& dim : shape) {
    if (text.size() > 1) text += ',';
    text += to_string(dim);
  }
  return text + "]";
}

}  // namespace untwist

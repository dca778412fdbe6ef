// Sizes, known or symbolic.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace untwist {

/// A size that is known only at run time. It is never known to be 1, and two different symbols
/// are not known to be equal. Zero is no symbol.
using Symbol = std::uint16_t;

/// An integer times a product of symbols, such as `3`, `N` or `4*H*W`. Equal Dims are equal sizes.
class Dim {
 public:
  static constexpr std::size_t kMaxSymbols = 12;

  constexpr Dim(std::int64_t size = 1) : coefficient_(size) {}
  static Dim of(Symbol symbol);

  bool is_static() const { return symbols_[0] == 0; }
  /// Whether it is one symbol, with no factor.
  bool is_symbol() const { return coefficient_ == 1 && symbols().size() == 1; }
  /// The size itself, if it is static.
  std::int64_t coefficient() const { return coefficient_; }
  /// Sorted, with repeats.
  std::span<const Symbol> symbols() const;

  /// Nothing on overflow, or past kMaxSymbols.
  std::optional<Dim> times(const Dim& other) const {
    std::int64_t product = 0;
    if (__builtin_mul_overflow(coefficient_, other.coefficient_, &product)) return {};
    if (product == 0 || (is_static() && other.is_static())) return product;
    return with_both_symbols(product, other);
  }
  /// Nothing unless the quotient is a whole number for every value of the symbols.
  std::optional<Dim> over(const Dim& divisor) const;

  friend bool operator==(const Dim& a, const Dim& b) {
    if (a.coefficient_ != b.coefficient_ || a.symbols_[0] != b.symbols_[0]) return false;
    return a.is_static() || a.symbols_ == b.symbols_;
  }
  friend auto operator<=>(const Dim&, const Dim&) = default;

 private:
  std::optional<Dim> with_both_symbols(std::int64_t coefficient, const Dim& other) const;

  std::int64_t coefficient_;
  std::array<Symbol, kMaxSymbols> symbols_{};
};

using Shape = std::vector<Dim>;

/// Nothing where Dim::times gives nothing.
std::optional<Dim> element_count(std::span<const Dim> shape);
bool is_static(std::span<const Dim> shape);
/// The numbers of a list that has no symbols.
std::vector<std::int64_t> static_sizes(std::span<const Dim> dims);
/// The numbers of any list, where each symbol is `size_of(symbol)`.
std::vector<std::int64_t> sizes_with(std::span<const Dim> dims, const auto& size_of) {
  std::vector<std::int64_t> sizes = static_sizes(dims);
  for (std::size_t k = 0; k < dims.size(); ++k) {
    for (const Symbol symbol : dims[k].symbols()) sizes[k] *= size_of(symbol);
  }
  return sizes;
}

/// The symbols of one model. Each maker gives nothing once all 65,535 are taken.
class SymbolTable {
 public:
  /// The symbol that a model calls `name`: the same name gives the same symbol.
  std::optional<Dim> named(std::string_view name);
  /// An unnamed symbol for a computed size: the same `formula` gives the same symbol.
  std::optional<Dim> derived(std::string_view formula);
  /// An unnamed symbol that equals no other.
  std::optional<Dim> fresh();

  /// Empty for an unnamed symbol.
  const std::string& name(Symbol symbol) const { return names_[symbol - 1]; }
  /// "3", "batch", "4*height*?7".
  std::string to_string(const Dim& dim) const;
  /// "[batch,3,?7]".
  std::string to_string(std::span<const Dim> shape) const;

 private:
  std::optional<Dim> intern(std::string key, std::string_view name);

  std::vector<std::string> names_;
  std::unordered_map<std::string, Dim> by_key_;
};

}  // namespace untwist

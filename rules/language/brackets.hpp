// The attributes in `Concat[axis=1]`, as rules and the sandbox's terms write them.
#pragma once

#include "engine/support/source.hpp"
#include "rules/language/site.hpp"

namespace untwist::rules {

class Brackets {
 public:
  Brackets() = default;
  /// `text` is the "[...]", a view of `source`. `op` is the op's name, or empty if any may match.
  /// Throws InputError with a caret.
  Brackets(const Source& source, std::string_view text, std::string_view op);

  /// The order of operand 0, if it is given as `layout=`.
  const std::optional<Perm>& layout() const { return layout_; }
  bool lists(std::string_view name) const;

  /// Sets the attributes. Axes and sizes go where `row`, the op's at the model's opset, has them,
  /// whichever opset's spelling they came in. Gives the reason if it cannot, and else nothing.
  std::string set(Operation& operation, const OpRow& row, const OpTable& table) const;
  /// How a site differs, once defaults are applied and negative axes counted from the front; empty
  /// if it does not. With `exact`, an attribute that is not listed must have its default.
  /// Brackets that name no layout stand for the standard one.
  std::string mismatch(const Site& site, const OpTable& table, bool exact) const;

 private:
  void read_item(const Source& source, std::string_view item, std::string_view op);

  /// The name of one that stands for an operand is "$1".
  std::vector<Attribute> attributes_;
  std::optional<Perm> layout_;
  bool is_written_ = false;
};

/// An attribute's value as brackets have it.
std::string print_value(const AttributeValue& value);

}  // namespace untwist::rules

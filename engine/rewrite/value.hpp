// The values that rules compute with, and their types.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/egraph/ids.hpp"

namespace untwist::rewrite {

using egraph::AttrId;
using egraph::ClassId;
using egraph::NodeId;
using egraph::Operator;
using egraph::OpId;

enum class Kind : std::uint8_t {
  Class,
  Node,
  Operator,
  Int,
  Bool,
  String,
  Attribute,
  Handle,
  Float
};

/// A node is also accepted where a class or an operator is wanted, and stands for its own.
struct Type {
  Kind kind = Kind::Class;
  /// Which sort of attribute or handle; Language gives these out.
  std::uint32_t sort = 0;

  friend bool operator==(Type, Type) = default;
};

inline constexpr Type kClassType{Kind::Class};
inline constexpr Type kNodeType{Kind::Node};
inline constexpr Type kOperatorType{Kind::Operator};
inline constexpr Type kIntType{Kind::Int};
inline constexpr Type kFloatType{Kind::Float};
inline constexpr Type kBoolType{Kind::Bool};
inline constexpr Type kStringType{Kind::String};

/// A small tagged value. Rules are type-checked when they are parsed, so a function may read
/// each argument as the type that it declared. A class argument is canonical.
class Value {
 public:
  Value() = default;
  Value(ClassId id) : kind_(Kind::Class), bits_(index(id)) {}
  Value(NodeId node) : kind_(Kind::Node), bits_(index(node)) {}
  Value(AttrId attr) : kind_(Kind::Attribute), bits_(index(attr)) {}
  Value(Operator head)
      : kind_(Kind::Operator), bits_(index(head.op) | std::uint64_t{index(head.attr)} << 32) {}
  static Value integer(std::int64_t n) { return {Kind::Int, static_cast<std::uint64_t>(n)}; }
  /// The two zeros are one value.
  static Value real(float x) { return {Kind::Float, std::bit_cast<std::uint32_t>(x + 0.0F)}; }
  static Value boolean(bool truth) { return {Kind::Bool, truth ? 1U : 0U}; }
  static Value handle(std::uint64_t bits) { return {Kind::Handle, bits}; }
  /// The text is not copied, and must outlive the match.
  static Value string(const std::string& text) {
    Value value(Kind::String, 0);
    value.text_ = &text;
    return value;
  }

  Kind kind() const { return kind_; }
  ClassId as_class() const { return static_cast<ClassId>(bits_); }
  NodeId as_node() const { return static_cast<NodeId>(bits_); }
  AttrId as_attr() const { return static_cast<AttrId>(bits_); }
  Operator as_operator() const {
    return {static_cast<OpId>(bits_), static_cast<AttrId>(bits_ >> 32)};
  }
  std::int64_t as_int() const { return static_cast<std::int64_t>(bits_); }
  float as_float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits_)); }
  bool as_bool() const { return bits_ != 0; }
  std::uint64_t as_handle() const { return bits_; }
  std::string_view as_string() const { return *text_; }

  friend bool operator==(const Value& a, const Value& b) {
    if (a.kind_ != b.kind_) return false;
    return a.kind_ == Kind::String ? *a.text_ == *b.text_ : a.bits_ == b.bits_;
  }

 private:
  friend class Tracer;

  Value(Kind kind, std::uint64_t bits) : kind_(kind), bits_(bits) {}

  Kind kind_ = Kind::Int;
  /// While history is recorded, the term that a class or node stands for.
  std::uint32_t term_ = ~std::uint32_t{0};
  union {
    std::uint64_t bits_ = 0;
    const std::string* text_;
  };
};

}  // namespace untwist::rewrite

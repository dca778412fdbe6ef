#include "engine/rewrite/language.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {
namespace {

[[noreturn]] void fail_twice(std::string_view what, const std::string& name) {
  throw UsageError(fmt::format("the language already has {} '{}'", what, name));
}

template <class Map, class T>
void insert_once(Map& map, std::string_view what, const std::string& name, T&& item) {
  if (!map.emplace(name, std::forward<T>(item)).second) fail_twice(what, name);
}

template <class Map>
const Map::mapped_type* find_in(const Map& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? nullptr : &found->second;
}

template <class Map>
std::vector<std::string> names_in(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

}  // namespace

Language::Language() {
  add_family("number", [this](OpId id) {
    return index(id) < op_count() && parse_integer(op(id).name).has_value();
  });
}

OpId Language::add_op(OpInfo info) {
  if (info.min_arity > info.max_arity) {
    throw UsageError(fmt::format("op '{}' has a least arity above its greatest", info.name));
  }
  if (info.attribute &&
      (info.attribute->kind != Kind::Attribute || info.attribute->sort >= sorts_.size())) {
    throw UsageError(fmt::format("the attribute of op '{}' is of no attribute sort", info.name));
  }
  const auto id = static_cast<OpId>(ops_.size());
  if (find_op(info.name)) fail_twice("an op", info.name);
  op_ids_.emplace(ops_.emplace_back(std::move(info)).name, id);
  return id;
}

void Language::add_family(std::string name, Family contains) {
  insert_once(families_, "a family", std::string(std::move(name)), std::move(contains));
}

Type Language::add_attribute_sort(Sort sort) {
  sorts_.push_back(std::move(sort));
  return {Kind::Attribute, static_cast<std::uint32_t>(sorts_.size() - 1)};
}

Type Language::add_handle_sort(std::string name) {
  return {Kind::Handle, add_attribute_sort({.name = std::move(name)}).sort};
}

void Language::add_function(Function function) {
  const std::string name = function.name;
  insert_once(functions_, "a function", name, std::move(function));
}

std::string Language::type_name(Type type) const {
  switch (type.kind) {
    case Kind::Class: return "class";
    case Kind::Node: return "node";
    case Kind::Operator: return "operator";
    case Kind::Int: return "int";
    case Kind::Float: return "float";
    case Kind::Bool: return "bool";
    case Kind::String: return "string";
    case Kind::Attribute:
    case Kind::Handle: break;
  }
  return sort(type).name;
}

std::optional<OpId> Language::find_op(std::string_view name) const {
  const OpId* id = find_in(op_ids_, name);
  return id == nullptr ? std::nullopt : std::optional(*id);
}

const Family* Language::find_family(std::string_view name) const {
  return find_in(families_, name);
}

const Function* Language::find_function(std::string_view name) const {
  return find_in(functions_, name);
}

std::vector<std::string> Language::op_names() const { return names_in(op_ids_); }
std::vector<std::string> Language::family_names() const { return names_in(families_); }
std::vector<std::string> Language::function_names() const { return names_in(functions_); }

}  // namespace untwist::rewrite

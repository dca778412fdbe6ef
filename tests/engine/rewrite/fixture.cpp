#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {

// An "order" is a node and the permutation that its operands and result are in.
PermuteWorld::PermuteWorld() {
  const auto parse = [this](const Literal& literal) -> std::optional<AttrId> {
    const auto* list = std::get_if<Permutation>(&literal);
    return list == nullptr ? std::nullopt : std::optional(intern(*list));
  };
  const Type perm = language.add_attribute_sort(
      {"permutation", parse, [this](AttrId id) { return Literal(at(id)); }});
  const Type order = language.add_handle_sort("order");
  const OpId permute = language.add_op({"permute", 1, 1, perm});
  language.add_op({"Relu", 1, 1});
  language.add_op({"Sum", 1, kAnyArity});
  language.add_op({"Wall", 1, 1});
  language.allow_any_leaf();
  language.add_family("crossable", [this](OpId op) {
    return language.op(op).name == "Sum" || language.op(op).name.ends_with("elu");
  });

  const auto define = [&](const char* name, std::vector<Type> parameters, Type result, auto call,
                          std::optional<Type> tail = {}) {
    language.add_function({name, std::move(parameters), result, call, tail});
  };
  const auto node_of = [](Value o) { return static_cast<NodeId>(o.as_handle() >> 32); };
  const auto perm_of = [](Value o) { return static_cast<AttrId>(o.as_handle()); };
  const auto make_order = [](Value node, AttrId p) {
    return Value::handle(std::uint64_t{index(node.as_node())} << 32 | index(p));
  };
  define("identity", {perm}, kBoolType,
         [this](EGraph&, Arguments a) { return Value::boolean(std::ranges::is_sorted(at(a[0]))); });
  define("inverse", {perm}, perm, [this](EGraph&, Arguments a) { return inverse(a[0]); });
  define("compose", {perm, perm}, perm, [this](EGraph&, Arguments a) {
    Permutation result = at(a[1]);
    for (std::int64_t& axis : result) axis = at(a[0])[axis];
    return intern(result);
  });
  define("follow-operand", {kNodeType, kIntType, perm}, order,
         [=, this](EGraph&, Arguments a) { return make_order(a[0], inverse(a[2])); });
  define("follow-result", {kNodeType, kIntType, perm}, order,
         [=](EGraph&, Arguments a) { return make_order(a[0], a[2].as_attr()); });
  define("entry", {order, kIntType}, perm, [=](EGraph&, Arguments a) { return perm_of(a[0]); });
  define("moved", {kClassType, perm}, kClassType, [=](EGraph& g, Arguments a) {
    return g.add({permute, a[1].as_attr()}, {a[0].as_class()}).id;
  });
  define("restore", {order, kClassType}, kClassType, [=, this](EGraph& g, Arguments a) {
    return g.add({permute, inverse(perm_of(a[0]))}, {a[1].as_class()}).id;
  });
  define("operator-of", {kOperatorType}, kOperatorType, [](EGraph&, Arguments a) { return a[0]; });
  const auto rebuild = [=](EGraph& g, Arguments a) {
    std::vector<ClassId> children;
    for (const Value& child : a.subspan(1)) children.push_back(child.as_class());
    return g.add(g.head(node_of(a[0])), children).id;
  };
  define("rebuild", {order}, kClassType, rebuild, kClassType);
}

}  // namespace untwist::rewrite

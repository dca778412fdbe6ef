// The families and functions that the standard rules call. docs/tensor-rules.md describes each.
#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/blocks.hpp"
#include "engine/tensor/perm.hpp"
#include "rules/language/planner.hpp"
#include "rules/language/vocabulary.hpp"

namespace untwist::rules {
namespace {

using egraph::Added;
using egraph::EGraph;
using egraph::index;
using egraph::kNoAttr;
using rewrite::Arguments;
using rewrite::kBoolType;
using rewrite::kClassType;
using rewrite::kIntType;
using rewrite::kNodeType;
using rewrite::Value;
using Result = std::optional<Value>;

Result class_of(const Added& added) { return added ? Result(added.id) : std::nullopt; }
Result maybe(const std::optional<AttrId>& attr) { return attr ? Result(*attr) : std::nullopt; }

/// The entries of a list in another sequence: a constant if it can be worked out, else a Gather.
Result relisted(TensorEGraph& tensors, ClassId list, const Ints& entries) {
  const auto leaf = [&](const TensorPtr& data) {
    return tensors.add_leaf({kNoValue, TensorType::of(*data), data});
  };
  const auto shape = tensors.type(list).shape;
  const Added picks = leaf(make_ints(entries));
  if (!shape || !picks) return {};
  const Operation gather{{.op = "Gather", .attributes = {{"axis", std::ssize(*shape) - 1}}}};
  const Added added = tensors.graph().add(tensors.head_of(gather), {list, picks.id});
  const TensorPtr data = added ? tensors.known_data(added.id) : nullptr;
  return class_of(data ? leaf(data) : added);
}

bool moves_blocks(const OpRow& row) {
  return row.bends && (row.is_like("DepthToSpace") || row.is_like("SpaceToDepth"));
}

/// What a DepthToSpace or a SpaceToDepth does, as a movement.
Result movement_of(TensorEGraph& tensors, NodeId node) {
  if (tensors.site_of(node) == kNoSite) return {};
  const Site& site = tensors.site(tensors.site_of(node));
  const Node& op = site.operation.node;
  if (site.row == nullptr || !moves_blocks(*site.row) || site.types.size() != 2 ||
      !site.types[0].shape || op.layout.inputs != op.layout.outputs) {
    return {};
  }
  const auto move = block_move(
      {site.row->is_like("DepthToSpace") ? BlockKind::depth_to_space : BlockKind::space_to_depth,
       op.int_or("blocksize", 0), op.layout.is_standard() ? Perm() : op.layout.inputs[0],
       string_or(op, "mode", "") == "CRD"},
      site.shape(0));
  if (!move || move->result != site.types[1].shape) return {};
  Moves& moves = tensors.moves();
  return moves.intern(moves.intern(site.shape(0)), move->shuffle, moves.intern(move->result));
}

/// Whether quantising gives back the very integers that `dequantiser` read. So it does if the two
/// have equal parameters, and an f32 holds each product closely enough.
bool undoes(const TensorEGraph& tensors, NodeId quantiser, NodeId dequantiser) {
  const Site& back = tensors.site(tensors.site_of(quantiser));
  const Site& there = tensors.site(tensors.site_of(dequantiser));
  const DType dtype = there.types.front().dtype;
  const auto block = [](const Site& site) { return site.operation.node.int_or("block_size", 0); };
  if (!is_integer(dtype) || bit_width(dtype) > 16 || back.types.back().dtype != dtype ||
      there.types.back().dtype != DType::f32 || back.operation.node.find("precision") != nullptr ||
      !back.axes || back.axes != there.axes || block(back) != block(there)) {
    return false;
  }
  // Nothing unless the operand is a constant. One that is left out is all zeros.
  const auto numbers = [&](NodeId node, std::size_t k) -> std::optional<std::vector<double>> {
    const auto operands = tensors.graph().children(node);
    if (k >= operands.size()) return std::vector<double>();
    if (tensors.facts(operands[k]).constancy != Constancy::stored) return {};
    const TensorPtr data = tensors.constants().evaluate(operands[k]);
    if (data->dtype != (k == 1 ? DType::f32 : dtype)) return {};
    std::vector<double> all = to_doubles(*data);
    if (k == 2 && std::ranges::count(all, 0.0) == std::ssize(all)) all.clear();
    return all;
  };
  const auto scales = numbers(quantiser, 1);
  const auto zeros = numbers(quantiser, 2);
  return scales && zeros && scales == numbers(dequantiser, 1) && zeros == numbers(dequantiser, 2) &&
         std::ranges::all_of(*scales, [](double scale) { return scale > 1e-30 && scale < 1e30; });
}

void declare_families(TensorEGraph& tensors) {
  const auto family = [&](const char* name, auto contains) {
    tensors.language().add_family(name, [&tensors, contains](OpId op) {
      const OpRow* row = tensors.row_of(op);
      return row != nullptr && contains(*row);
    });
  };
  const auto is_elementwise = [](const OpRow& row) {
    return row.kind == OpKind::elementwise || row.kind == OpKind::quantize;
  };
  family("elementwise", is_elementwise);
  for (const auto& [name, op] :
       {std::pair("quantiser", "QuantizeLinear"), {"dequantiser", "DequantizeLinear"}}) {
    family(name, [op = op](const OpRow& row) { return row.is_like(op); });
  }
  family("axis-op",
         [=](const OpRow& row) { return way_of(row) == Way::axes && !is_elementwise(row); });
  family("product", [](const OpRow& row) { return way_of(row) == Way::product; });
  family("pinned", [](const OpRow& row) { return way_of(row) == Way::within; });
  family("control", [](const OpRow& row) { return way_of(row) == Way::bodies; });
  family("shape-op", [](const OpRow& row) { return row.kind == OpKind::shape; });
  family("matrix-product", [](const OpRow& row) {
    return row.flips || (row.domain.empty() && (row.name == "MatMul" || row.name == "Gemm"));
  });
  family("crossable", [](const OpRow& row) { return way_of(row).has_value(); });
  family("structured", [=](const OpRow& row) {
    return way_of(row).value_or(Way::flags) != Way::flags && !is_elementwise(row);
  });
  family("block-op",
         [&](const OpRow& row) { return moves_blocks(row) && tensors.dialect().crossable(row); });
  family("rank-bound", [&](const OpRow& row) {
    return way_of(row) && tensors.dialect().rank_limit(row) < kHighestRank;
  });
  family("has-layout", [&](const OpRow& row) { return tensors.dialect().has_layouts(row); });
}

void declare_movement_functions(TensorEGraph& tensors) {
  rewrite::Language& language = tensors.language();
  Moves& moves = tensors.moves();
  const rewrite::Type movement = tensors.movement_sort();
  language.add_function({"identity", {movement}, kBoolType, [&](EGraph&, Arguments a) -> Result {
                           return Value::boolean(moves.is_identity(a[0].as_attr()));
                         }});
  language.add_function({"inverse", {movement}, movement, [&](EGraph&, Arguments a) -> Result {
                           if (moves.is_literal(a[0].as_attr())) return {};
                           return moves.inverse(a[0].as_attr());
                         }});
  language.add_function(
      {"compose", {movement, movement}, movement, [&](EGraph&, Arguments a) -> Result {
         const AttrId first = a[0].as_attr();
         const AttrId second = a[1].as_attr();
         if (first == kNoAttr || second == kNoAttr) return first == kNoAttr ? second : first;
         if (moves.is_literal(first) || moves.is_literal(second)) return {};
         return maybe(moves.compose(first, second));
       }});
  language.add_function({"movement-of", {kNodeType}, movement, [&](EGraph&, Arguments a) {
                           return movement_of(tensors, a[0].as_node());
                         }});
  language.add_function({"moved", {kClassType, movement}, kClassType, [&](EGraph&, Arguments a) {
                           return moved(tensors, a[0].as_class(), a[1].as_attr());
                         }});
}

void declare_constant_functions(TensorEGraph& tensors) {
  rewrite::Language& language = tensors.language();
  language.add_function({"constant", {kClassType}, kBoolType, [&](EGraph&, Arguments a) -> Result {
                           return Value::boolean(tensors.facts(a[0].as_class()).constancy !=
                                                 Constancy::live);
                         }});
  language.add_function(
      {"evaluate", {kClassType}, kClassType, [&](EGraph& graph, Arguments a) -> Result {
         const Facts& facts = tensors.facts(a[0].as_class());
         const bool sized = bit_width(facts.dtype) > 0 || facts.dtype == DType::string;
         if (facts.constancy < Constancy::computable || !sized || facts.shape == kNoShape ||
             byte_size(facts.dtype, tensors.moves().shape(facts.shape)) >
                 tensors.caps().folded_bytes ||
             !tensors.constants().can_evaluate(a[0].as_class())) {
           return {};
         }
         return class_of(graph.add({tensors.ops().evaluated, AttrId{index(a[0].as_class())}}));
       }});
  language.add_function(
      {"sizes-read", {kNodeType}, kClassType, [&](EGraph&, Arguments a) -> Result {
         const auto sizes = sizes_read(tensors.site(tensors.site_of(a[0].as_node())));
         return sizes ? class_of(tensors.add_sizes(*sizes)) : std::nullopt;
       }});
  language.add_function(
      {"undoes", {kNodeType, kNodeType}, kBoolType, [&](EGraph& graph, Arguments a) -> Result {
         const auto is_like = [&](Value node, const char* op) {
           const OpRow* row = tensors.row_of(graph.op(node.as_node()));
           return row != nullptr && row->is_like(op);
         };
         return Value::boolean(is_like(a[0], "QuantizeLinear") &&
                               is_like(a[1], "DequantizeLinear") &&
                               undoes(tensors, a[0].as_node(), a[1].as_node()));
       }});
  language.add_function(
      {"same-type", {kClassType, kClassType}, kBoolType, [&](EGraph&, Arguments a) -> Result {
         const Facts& x = tensors.facts(a[0].as_class());
         const Facts& y = tensors.facts(a[1].as_class());
         // A cast to an 8-bit float saturates, also from its own type.
         const bool plain =
             x.dtype != DType::unknown && !(is_float(x.dtype) && bit_width(x.dtype) <= 8);
         return Value::boolean(plain && x.dtype == y.dtype && x.shape == y.shape);
       }});
}

void declare_follow_functions(TensorEGraph& tensors, Planner& planner) {
  rewrite::Language& language = tensors.language();
  Moves& moves = tensors.moves();
  const std::vector parameters{kNodeType, kIntType, tensors.movement_sort()};
  for (const bool flags : {false, true}) {
    const std::string verb = flags ? "flip" : "follow";
    const auto operand = [&, flags](EGraph& graph, Arguments a) -> Result {
      const auto k = static_cast<std::size_t>(a[1].as_int());
      const NodeId node = a[0].as_node();
      if (moves.is_literal(a[2].as_attr()) || k >= graph.children(node).size()) return {};
      return maybe(planner.follow(node, k, moves.inverse(a[2].as_attr()), flags));
    };
    const auto result = [&, flags](EGraph& graph, Arguments a) -> Result {
      if (moves.is_literal(a[2].as_attr()) || a[1].as_int() < 0) return {};
      const std::size_t k = graph.children(a[0].as_node()).size() + a[1].as_int();
      return maybe(planner.follow(a[0].as_node(), k, a[2].as_attr(), flags));
    };
    rewrite::NodeFilter takes;
    if (!flags) takes = [&](NodeId node) { return planner.may_follow(node); };
    language.add_function({verb + "-operand", parameters, tensors.plan_sort(), operand, {}, takes});
    language.add_function({verb + "-result", parameters, tensors.plan_sort(), result, {}, takes});
  }
  language.add_function(
      {"operand", {kNodeType, kIntType}, kClassType, [](EGraph& graph, Arguments a) -> Result {
         const auto operands = graph.children(a[0].as_node());
         const auto k = static_cast<std::size_t>(a[1].as_int());
         return k < operands.size() ? Result(graph.find(operands[k])) : std::nullopt;
       }});
  language.add_function(
      {"first-inside",
       {kNodeType, kIntType},
       tensors.movement_sort(),
       [&](EGraph& graph, Arguments a) -> Result {
         const auto operands = graph.children(a[0].as_node());
         const auto k = static_cast<std::size_t>(a[1].as_int());
         if (k >= operands.size() || tensors.site_of(a[0].as_node()) == kNoSite) return {};
         const Site& site = tensors.site(tensors.site_of(a[0].as_node()));
         const auto perm = first_inside(site, k, tensors.bodies(site.operation.instance));
         if (!perm) return {};
         return tensors.moves().transpose(tensors.moves().intern(site.shape(k)), *perm);
       }});
  language.add_function(
      {"next-layout", {kNodeType}, tensors.plan_sort(), [&](EGraph&, Arguments a) {
         return maybe(planner.next_layout(a[0].as_node()));
       }});
  language.add_function({"lower-rank", {kNodeType}, tensors.plan_sort(), [&](EGraph&, Arguments a) {
                           return maybe(planner.lower_rank(a[0].as_node()));
                         }});
}

void declare_plan_functions(TensorEGraph& tensors, Planner& planner) {
  rewrite::Language& language = tensors.language();
  const rewrite::Type plan = tensors.plan_sort();
  const rewrite::Type movement = tensors.movement_sort();
  const auto operand_count = [&](AttrId step) {
    return tensors.site(planner.plan(step).site).operand_count();
  };
  const auto exit = [&, operand_count](AttrId step, std::size_t k) -> Result {
    const std::vector<AttrId>& moves = planner.plan(step).moves;
    if (k >= moves.size() - operand_count(step)) return {};
    const AttrId move = moves[operand_count(step) + k];
    return move == kNoAttr ? move : tensors.moves().inverse(move);
  };
  language.add_function({"swaps", {plan}, kBoolType, [&](EGraph&, Arguments a) -> Result {
                           return Value::boolean(planner.plan(a[0].as_attr()).swaps);
                         }});
  language.add_function(
      {"entry", {plan, kIntType}, movement, [&, operand_count](EGraph&, Arguments a) -> Result {
         const auto k = static_cast<std::size_t>(a[1].as_int());
         if (k >= operand_count(a[0].as_attr())) return {};
         return planner.plan(a[0].as_attr()).moves[k];
       }});
  language.add_function({"exit", {plan, kIntType}, movement, [exit](EGraph&, Arguments a) {
                           return exit(a[0].as_attr(), a[1].as_int());
                         }});
  const rewrite::Type result_index = *language.op(tensors.ops().result).attribute;
  language.add_function({"place", {result_index}, kIntType, [](EGraph&, Arguments a) -> Result {
                           return Value::integer(index(a[0].as_attr()));
                         }});
  language.add_function(
      {"rebuild",
       {plan},
       kClassType,
       [&](EGraph&, Arguments a) -> Result {
         const SiteId id = planner.plan(a[0].as_attr()).site;
         const Site& site = tensors.site(id);
         if (a.size() != site.operand_count() + 1) return {};
         Small<ClassId> operands;
         for (const Value& operand : a.subspan(1)) {
           const TensorType& wanted = site.types[operands.size()];
           operands.push_back(operand.as_class());
           if (wanted.shape &&
               *wanted.shape != tensors.moves().shape(tensors.facts(operands.back()).shape))
             return {};
         }
         for (const auto& [k, entries] : planner.plan(a[0].as_attr()).relistings) {
           const Result list = relisted(tensors, operands[k], entries);
           if (!list) return {};
           operands[k] = list->as_class();
         }
         const Added added =
             tensors.add(id, view(operands), tensors.origin(planner.step(a[0].as_attr()).node));
         if (added.is_new) planner.note_built(a[0].as_attr(), added.node);
         return class_of(added);
       },
       kClassType});
  language.add_function(
      {"restore", {plan, kClassType}, kClassType, [&, exit](EGraph& graph, Arguments a) -> Result {
         planner.note_done(a[0].as_attr());
         if (tensors.facts(a[1].as_class()).tuple != kNoSite) {
           return class_of(
               graph.add({tensors.ops().permute_each, a[0].as_attr()}, {a[1].as_class()}));
         }
         return moved(tensors, a[1].as_class(), exit(a[0].as_attr(), 0)->as_attr());
       }});
}

}  // namespace

void declare_functions(TensorEGraph& tensors, Planner& planner) {
  declare_families(tensors);
  declare_movement_functions(tensors);
  declare_constant_functions(tensors);
  declare_follow_functions(tensors, planner);
  declare_plan_functions(tensors, planner);
  declare_vocabulary(tensors);
  // Rule files of version 1 may ask these, which the planner and the runner now see to.
  for (const auto& [name, type] :
       {std::pair("new", tensors.plan_sort()), {"has-room", kClassType}}) {
    tensors.language().add_function(
        {name, {type}, kBoolType, [](EGraph&, Arguments) { return Value::boolean(true); }});
  }
  tensors.language().declare_functions_local();
}

}  // namespace untwist::rules

#include "library/optimizer/check/excerpt.hpp"

#include <cmath>
#include <map>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/graphs.hpp"
#include "library/optimizer/check/case.hpp"

namespace untwist::check {
namespace {

using egraph::ClassId;
using egraph::NodeId;
using rewrite::Pattern;
using rewrite::VariableId;

/// Gives each node of a pattern a variable of its own, so that a match tells them all.
class NodeNamer {
 public:
  explicit NodeNamer(const rewrite::Query& query)
      : given_(query), named_{query.language, query.pattern, {}, query.others} {
    name(named_.pattern);
    for (Pattern& other : named_.others) name(other);
  }

  const rewrite::Query& query() const { return named_; }
  /// Each after those of its operands.
  const std::vector<VariableId>& nodes() const { return nodes_; }

 private:
  VariableId add(rewrite::Variable variable) {
    named_.variables.push_back(std::move(variable));
    return static_cast<VariableId>(named_.variables.size() - 1);
  }

  void name(Pattern& pattern) {
    for (VariableId* variable : {&pattern.variable, &pattern.attribute_variable}) {
      if (*variable == rewrite::kNoVariable) continue;
      const auto [entry, is_new] = renumbered_.try_emplace(*variable);
      if (is_new) entry->second = add(given_.variables[*variable]);
      *variable = entry->second;
    }
    if (pattern.form != Pattern::Form::Node) return;
    for (Pattern& child : pattern.children) name(child);
    pattern.node_variable = nodes_.emplace_back(add({"", rewrite::kNodeType}));
  }

  const rewrite::Query& given_;
  rewrite::Query named_;
  std::map<VariableId, VariableId> renumbered_;
  std::vector<VariableId> nodes_;
};

class ExcerptWriter {
 public:
  ExcerptWriter(const rules::TensorEGraph& tensors, std::int64_t unit)
      : tensors_(tensors), egraph_(tensors.graph()), unit_(unit), graph_(model_.graph) {
    model_.opsets = tensors.dialect().opsets;
  }

  Model run(const Excerpt& excerpt) {
    for (const NodeId node : excerpt) {
      graph_.outputs = write(node);
      // A class that a later node reads is this one's result, even if an earlier one read it too.
      values_[egraph_.class_of(node)] = graph_.outputs;
    }
    std::erase(graph_.outputs, kNoValue);
    return std::move(model_);
  }

 private:
  /// The interpreter runs this many steps in some seconds.
  static constexpr double kMostSteps = 1e9;
  static constexpr double kMostElements = 1 << 25;

  Ints numbers(std::span<const Dim> sizes) const {
    return sizes_with(sizes, [&](Symbol symbol) { return unit_ * (2 + symbol % 3); });
  }

  double elements(const TensorType& type) const {
    double count = 1;
    for (const std::int64_t size : numbers(type.shape.value_or(Shape())))
      count *= static_cast<double>(size);
    require(count <= kMostElements, "its tensors are too large for the interpreter");
    return count;
  }

  const std::vector<ValueId>& read(ClassId id) {
    std::vector<ValueId>& known = values_[egraph_.find(id)];
    if (!known.empty()) return known;
    const TensorType type = tensors_.type(id);
    require(type.shape && bit_width(type.dtype) > 0, "no data can be made for an operand");
    elements(type);
    const Ints dims = numbers(*type.shape);
    if (tensors_.facts(id).constancy == rules::Constancy::live) {
      graph_.inputs.push_back(
          graph_.add_value({{}, {type.dtype, Shape(dims.begin(), dims.end())}}));
      return known = {graph_.inputs.back()};
    }
    const TensorPtr data = tensors_.known_data(id);
    std::mt19937_64 random(egraph::index(id));
    return known = {graph_.add_constant(data ? data : draw(random, 0, dims, type.dtype))};
  }

  ValueId write_movement(ValueId operand, const rules::Move& move) {
    const auto transposed = [&](ValueId value, const Perm& perm) {
      return graphs::append(graph_,
                            {.op = "Transpose", .inputs = {value}, .attributes = {{"perm", perm}}});
    };
    const auto reshaped = [&](ValueId value, std::span<const Dim> shape) {
      return graphs::append(
          graph_,
          {.op = "Reshape", .inputs = {value, graph_.add_constant(make_ints(numbers(shape)))}});
    };
    if (!move.literal.empty()) return transposed(operand, move.literal);
    const Shape& to = tensors_.moves().shape(move.to);
    const auto perm = whole_axes(move.shuffle, tensors_.moves().shape(move.from), to);
    if (perm && !perm->empty()) return transposed(operand, *perm);
    if (!move.shuffle.empty()) {
      operand =
          transposed(reshaped(operand, rules::view(move.shuffle.factors)), move.shuffle.order());
    }
    return reshaped(operand, to);
  }

  std::vector<ValueId> write(NodeId node) {
    const auto [op, attr] = egraph_.head(node);
    const auto children = egraph_.children(node);
    if (children.empty() && tensors_.site_of(node) == rules::kNoSite)
      return read(egraph_.class_of(node));
    if (op == tensors_.ops().result) return {read(children[0]).at(egraph::index(attr))};
    if (op == tensors_.ops().permute)
      return {write_movement(read(children[0])[0], tensors_.moves()[attr])};
    require(tensors_.site_of(node) != rules::kNoSite, "it matched a node that no model has");
    const rules::Site& site = tensors_.site(tensors_.site_of(node));
    require(tensors_.bodies(site.operation.instance).empty(), "it matched a node with a body");
    // A product of m x k by k x n takes m * k * n steps, and other ops fewer.
    double steps = elements(site.types.back());
    std::vector<ValueId> operands;
    for (const ClassId child : children) {
      if (operands.size() < 2) steps *= elements(tensors_.type(child));
      operands.push_back(read(child)[0]);
    }
    const OpKind kind = site.row == nullptr ? OpKind::matmul : site.row->kind;
    const bool is_heavy = kind == OpKind::matmul || kind == OpKind::gemm || is_spatial(kind);
    require(std::sqrt(steps) <= kMostSteps || !is_heavy,
            "its tensors are too large for the interpreter");
    const auto list = [&](const rules::LiftedOperand& lifted) {
      return graph_.add_constant(
          make_integers(lifted.dtype, numbers(*lifted.type().shape), numbers(lifted.elements)));
    };
    const auto result = [&](std::size_t) { return graph_.add_value({}); };
    return graph_.nodes.emplace_back(site.operation.unlift(operands, list, result)).outputs;
  }

  const rules::TensorEGraph& tensors_;
  const egraph::EGraph& egraph_;
  std::int64_t unit_;
  Model model_;
  Graph& graph_;
  /// Several for a tuple.
  std::map<ClassId, std::vector<ValueId>> values_;
};

}  // namespace

std::vector<Excerpt> find_excerpts(const egraph::EGraph& graph, const rewrite::Query& query,
                                   std::size_t limit) {
  const NodeNamer namer(query);
  std::vector<Excerpt> excerpts;
  for (const rewrite::Match& match : search(graph, namer.query(), limit)) {
    Excerpt& nodes = excerpts.emplace_back();
    for (const VariableId variable : namer.nodes())
      nodes.push_back(match.values[variable].as_node());
  }
  return excerpts;
}

Model model_of(const Excerpt& excerpt, const rules::TensorEGraph& tensors, std::int64_t unit) {
  return ExcerptWriter(tensors, unit).run(excerpt);
}

}  // namespace untwist::check

#include "library/optimizer/check/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "engine/tensor/perm.hpp"
#include "library/optimizer/check/terms.hpp"
#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::check {
namespace {

using egraph::ClassId;
using egraph::index;
using egraph::NodeId;
using Tensors = std::vector<TensorPtr>;

/// What a node gives on the case's inputs, or why that is not known.
struct Evaluated {
  Tensors tensors;
  std::string failure;
  /// Whether the failure is the interpreter's, not the node's.
  bool lacks_kernel = false;
};

/// Evaluates each node once, on the data of its operands' oldest nodes. So the two sides of a
/// match read the same bits, and rounding adds up only within the rule's own terms.
class Evaluation {
 public:
  Evaluation(GraphOptimizer& optimizer, const Model& lowered, const Tensors& inputs)
      : optimizer_(optimizer),
        tensors_(optimizer.tensors()),
        graph_(tensors_.graph()),
        table_(table_for_values(tensors_.dialect().table)) {
    one_.opsets = lowered.opsets;
    one_.functions = lowered.functions;
    for (std::size_t k = 0; k < inputs.size(); ++k) inputs_[lowered.graph.inputs[k]] = inputs[k];
    catch_up();
  }

  /// Must come before any new node is merged.
  void catch_up() {
    while (values_.size() < graph_.node_id_count()) {
      const NodeId node{static_cast<std::uint32_t>(values_.size())};
      values_.push_back(evaluate_node(node));
      if (values_.back().tensors.size() == 1) note_sizes(node, *values_.back().tensors[0]);
    }
  }

  const Evaluated& of(ClassId id) const { return values_[index(oldest_node(graph_, id))]; }

 private:
  Evaluated evaluate_node(NodeId node) {
    Tensors operands;
    for (const ClassId child : graph_.children(node)) {
      const Evaluated& operand = of(child);
      if (!operand.failure.empty()) return operand;
      operands.insert(operands.end(), operand.tensors.begin(), operand.tensors.end());
    }
    const rules::SiteId site = tensors_.site_of(node);
    if (site != rules::kNoSite && !has_kernel(tensors_.site(site).operation)) {
      const std::string& name = tensors_.language().op(graph_.op(node)).name;
      return {{}, "the interpreter cannot run '" + name + "'", true};
    }
    try {
      return {site == rules::kNoSite ? own_op(node, std::move(operands))
                                     : table_op(tensors_.site(site).operation, operands)};
    } catch (const InputError& error) {
      return {{}, error.what()};
    }
  }

  bool has_kernel(const rules::Operation& operation) const {
    const Node& node = operation.node;
    const auto defines = [&](const Function& function) {
      return function.name == node.op && function.domain == node.domain;
    };
    return !tensors_.bodies(operation.instance).empty() ||
           std::ranges::any_of(one_.functions, defines) || can_evaluate(node, one_.opsets, table_);
  }

  Tensors own_op(NodeId node, Tensors operands) const {
    const auto [op, attr] = graph_.head(node);
    const auto& ops = tensors_.ops();
    if (op == ops.permute) return {moved(*operands[0], tensors_.moves()[attr])};
    if (op == ops.result) return {operands[index(attr)]};
    if (op == ops.sizes) return {data_of(tensors_.sizes(node))};
    if (op == ops.evaluated) {
      return {tensors_.constants().evaluate(ClassId{index(attr)})};
    }
    if (op == ops.value) {
      const rules::Leaf& leaf = tensors_.leaf(node);
      return {leaf.data ? leaf.data : inputs_.at(leaf.value)};
    }
    const rules::Plan& plan = optimizer_.planner().plan(attr);
    const auto entries = std::span(plan.moves).subspan(tensors_.site(plan.site).operand_count());
    require(entries.size() == operands.size(), "the plan is for another number of results");
    rules::Moves& moves = optimizer_.tensors().moves();
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (entries[k] == egraph::kNoAttr) continue;
      operands[k] = moved(*operands[k], moves[moves.inverse(entries[k])]);
    }
    return operands;
  }

  Tensors table_op(const rules::Operation& operation, const Tensors& operands) {
    Graph& graph = one_.graph = {};
    std::vector<ValueId> values;
    for (const TensorPtr& operand : operands) values.push_back(graph.add_constant(operand));
    const auto list = [&](const auto& lifted) { return graph.add_constant(data_of(lifted)); };
    const auto result = [&](std::size_t) { return graph.add_value({}); };
    graph.nodes = {operation.unlift(values, list, result, tensors_.bodies(operation.instance))};
    graph.outputs = graph.nodes[0].outputs;
    // A result that is left out keeps its place, with data that is equal on both sides.
    std::ranges::replace(graph.outputs, kNoValue, graph.add_constant(make_ints({})));
    return run(one_, {}, table_);
  }

  TensorPtr moved(const Tensor& data, const rules::Move& move) const {
    if (!move.literal.empty()) {
      return rearrange(data, data.dims, move.literal, composed(data.dims, move.literal));
    }
    require(sizes(tensors_.moves().shape(move.from)) == data.dims,
            "a movement meets another shape");
    const Ints dims = sizes(tensors_.moves().shape(move.to));
    if (move.shuffle.empty()) return rearrange(data, Ints{data.size()}, Perm{0}, dims);
    return rearrange(data, sizes(rules::view(move.shuffle.factors)), move.shuffle.order(), dims);
  }

  /// A symbol first appears alone, as one whole axis.
  void note_sizes(NodeId node, const Tensor& data) {
    const auto shape = tensors_.type(graph_.class_of(node)).shape;
    for (std::size_t k = 0; shape && k < shape->size() && k < data.dims.size(); ++k) {
      const Dim& size = (*shape)[k];
      if (size.is_static() || size.symbols().size() != 1) continue;
      symbols_.emplace(size.symbols().front(), data.dims[k] / size.coefficient());
    }
  }

  Ints sizes(std::span<const Dim> dims) const {
    return sizes_with(dims, [&](Symbol symbol) {
      require(symbols_.contains(symbol), "a size is not known");
      return symbols_.at(symbol);
    });
  }

  TensorPtr data_of(const rules::LiftedOperand& list) const {
    return make_integers(list.dtype, sizes(*list.type().shape), sizes(list.elements));
  }

  GraphOptimizer& optimizer_;
  const rules::TensorEGraph& tensors_;
  const egraph::EGraph& graph_;
  OpTable table_;
  std::map<ValueId, TensorPtr> inputs_;
  std::map<Symbol, std::int64_t> symbols_;
  /// By NodeId.
  std::vector<Evaluated> values_;
  /// Holds the node that is being run.
  Model one_;
};

std::string list_text(const Ints& numbers) {
  return SymbolTable().to_string(Shape(numbers.begin(), numbers.end()));
}

std::string type_text(const Tensor& tensor) { return to_string(TensorType::of(tensor), {}); }

/// Empty if the tensors are equal, up to rounding.
std::string difference(const Tensor& left, const Tensor& right) {
  if (left.dtype != right.dtype || left.dims != right.dims) {
    return fmt::format("it changes the {}, from {} to {}",
                       left.dims != right.dims ? "shape" : "type", type_text(left),
                       type_text(right));
  }
  if (left.strings != right.strings) return "the strings differ";
  if (std::ranges::equal(left.bytes, right.bytes)) return {};
  const double tolerance = !is_float(left.dtype) ? 0 : bit_width(left.dtype) < 32 ? 2e-2 : 1e-4;
  const std::vector<double> a = to_doubles(left);
  const std::vector<double> b = to_doubles(right);
  // A long sum that comes out near 0 has the rounding error of its neighbours.
  double typical = 0;
  for (const double x : a)
    typical += std::isfinite(x) ? std::abs(x) / static_cast<double>(a.size()) : 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double allowed =
        tolerance * (1 + typical / 10 + std::min(std::abs(a[k]), std::abs(b[k])));
    const bool both_nan = std::isnan(a[k]) && std::isnan(b[k]);
    const bool finite = std::isfinite(a[k]) && std::isfinite(b[k]);
    if (a[k] == b[k] || both_nan || (finite && std::abs(a[k] - b[k]) <= allowed)) continue;
    Ints place = left.dims;
    auto rest = static_cast<std::int64_t>(k);
    for (auto axis = place.rbegin(); axis != place.rend(); ++axis) {
      rest /= std::exchange(*axis, rest % *axis);
    }
    const auto shown = [](double x) { return std::isnan(x) ? "NaN" : fmt::format("{:.6g}", x); };
    return fmt::format("element {} is {} on the left and {} on the right", list_text(place),
                       shown(a[k]), shown(b[k]));
  }
  return {};
}

/// A finding with no rule and no terms yet; nothing if the sides are equal.
std::optional<Finding> compare(const Evaluated& left, const Evaluated& right) {
  if (!left.failure.empty()) return Finding{0, false, left.failure};
  if (right.lacks_kernel) return Finding{0, false, right.failure};
  if (!right.failure.empty()) return Finding{0, true, "the right side fails: " + right.failure};
  if (left.tensors.size() != right.tensors.size()) {
    return Finding{0, true, "it changes the number of results"};
  }
  for (std::size_t k = 0; k < left.tensors.size(); ++k) {
    std::string how = difference(*left.tensors[k], *right.tensors[k]);
    if (how.empty()) continue;
    // Such as that of a window which is wider than its image, where runtimes differ.
    if (left.tensors[k]->size() == 0) return Finding{0, false, "the left side is empty"};
    return Finding{0, true, std::move(how)};
  }
  return {};
}

}  // namespace

Outcome run_trial(const Case& given, const Setting& setting) {
  // Tight limits: a trial is after a variety of matches, not after the best graph.
  constexpr std::uint64_t kNewNodes = 200;
  constexpr std::uint64_t kIterations = 12;
  const Options options{.rules = std::vector<Source>(setting.files.begin(), setting.files.end()),
                        .ops = {setting.ops.begin(), setting.ops.end()},
                        .limits = {.orders = 8, .movements = 16},
                        .functions = {setting.functions.begin(), setting.functions.end()}};
  Model model = given.model;
  Job job(*setting.backend, options, model.symbols);
  job.rule_files = *options.rules;  // Those of the backend are among them, if they are wanted.
  prepare(job, model);
  GraphOptimizer optimizer(job, model.graph, model.opsets);
  egraph::EGraph& graph = optimizer.tensors().graph();
  // The optimiser's own runner knows rules by name, and two files may use one name.
  std::vector<std::size_t> numbers;
  rewrite::Runner runner;
  for (std::size_t k = 0; k < setting.enabled.size(); ++k) {
    if (!setting.enabled[k]) continue;
    runner.add_rule(optimizer.runner().rules()[k]);
    numbers.push_back(k);
  }
  optimizer.planner().limit_movements(runner);

  Evaluation evaluation(optimizer, model, given.inputs);
  Outcome outcome;
  outcome.matched = outcome.confirmed = std::vector<std::uint64_t>(setting.enabled.size());
  struct Ended {};
  const auto observe = [&](const rewrite::Rule& rule, ClassId left, ClassId right) {
    const std::size_t number = numbers[&rule - runner.rules().data()];
    evaluation.catch_up();
    outcome.finding = compare(evaluation.of(left), evaluation.of(right));
    if (!outcome.finding) {
      ++outcome.confirmed[number];
      return;
    }
    TermPrinter printer(optimizer.tensors(), model.graph, optimizer.imported());
    outcome.finding->rule = number;
    outcome.finding->left = printer.term(left);
    outcome.finding->right = printer.term(right);
    throw Ended{};
  };
  try {
    runner.run(graph,
               {.limits = {.nodes = graph.node_count() + kNewNodes, .iterations = kIterations},
                .observer = observe});
  } catch (const Ended&) {  // NOLINT(bugprone-empty-catch): the outcome has the finding.
  }
  for (std::size_t k = 0; k < numbers.size(); ++k) {
    outcome.matched[numbers[k]] = runner.profile()[k].matches;
  }
  return outcome;
}

bool refutes(const Case& given, const Setting& setting, std::size_t rule) try {
  const auto finding = run_trial(given, setting).finding;
  return finding && finding->refutes && finding->rule == rule;
} catch (const InputError&) {
  return false;
}

}  // namespace untwist::check

// Extracts once as things stand, and once more for each node that is asked about: with all other
// nodes of its class ruled out, or with that node ruled out. The two costs tell why it lost or won.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cost/limits.hpp"
#include "backends/cost/viewed_site.hpp"
#include "tools/sandbox/why_not.hpp"

namespace untwist::sandbox {
namespace {

using egraph::ClassId;
using egraph::index;
using egraph::NodeId;

constexpr const char* kIsChosen = ", and its result is chosen";
constexpr const char* kIsNotChosen = ", but its result is not chosen: ";

std::string why_term_chosen(Workbench& bench, NodeId node, bool is_wanted) {
  const egraph::EGraph& graph = bench.graph();
  if (bench.roots().empty()) return "";
  const ClassId own = graph.class_of(node);
  const extract::Extraction best = bench.cheapest(bench.roots());
  if (best.node(own) == egraph::kNoNode) return ", but the best term does not need its class";
  if ((best.node(own) == node) == is_wanted) return kIsChosen;
  try {
    const double cost =
        bench
            .cheapest(bench.roots(),
                      [&](NodeId other) {
                        return graph.class_of(other) == own && (other == node) != is_wanted;
                      })
            .cost;
    return fmt::format("{}the best term with it costs {}, against {}", kIsNotChosen, cost,
                       best.cost);
  } catch (const InputError&) {
    return kIsNotChosen + std::string("it is subsumed, or it needs its own result");
  }
}

class TensorChoice {
 public:
  explicit TensorChoice(Workbench& bench)
      : bench_(bench),
        optimizer_(*bench.optimizer()),
        tensors_(optimizer_.tensors()),
        graph_(tensors_.graph()),
        selection_(optimizer_.select()),
        best_(optimizer_.solve(selection_)) {
    for (std::uint32_t k = 0; k < selection_.problem().nodes.size(); ++k) {
      if (selection_.node(k) != egraph::kNoNode) places_[selection_.node(k)] = k;
    }
  }

  std::string why(NodeId node, bool is_wanted) {
    node = real_twin(node);
    if (is_chosen(node) == is_wanted) return kIsChosen;
    if (!is_wanted) return kIsNotChosen + cost_with(node, false);
    const std::string objection = objection_below(node);
    return kIsNotChosen + (objection.empty() ? cost_with(node, true) : objection);
  }

 private:
  /// A permute with a literal is never chosen; its twin with the real movement is.
  NodeId real_twin(NodeId node) {
    if (graph_.op(node) != tensors_.ops().permute ||
        !tensors_.moves().is_literal(graph_.attr(node))) {
      return node;
    }
    const egraph::AttrId real =
        tensors_.moves().transpose(tensors_.facts(graph_.children(node)[0]).shape,
                                   tensors_.moves()[graph_.attr(node)].literal);
    const NodeId twin = graph_.lookup({tensors_.ops().permute, real}, graph_.children(node));
    return twin == egraph::kNoNode ? node : twin;
  }

  /// In any order. A movement has served if the op that it moves is chosen.
  bool is_chosen(NodeId node) const {
    const bool is_movement = graph_.op(node) == tensors_.ops().permute;
    const NodeId moved = is_movement ? oldest_node(graph_, graph_.children(node)[0]) : node;
    const bool is_new = optimizer_.imported().source(moved) == rules::Imported::kNone;
    return std::ranges::any_of(best_.choices, [&](std::uint32_t k) {
      const NodeId chosen = k == extract::kNone ? egraph::kNoNode : selection_.node(k);
      return chosen != egraph::kNoNode &&
             (chosen == node || (is_new && chosen == moved) ||
              graph_.live(tensors_.origin(chosen)) == (is_new ? moved : node));
    });
  }

  /// To the node, or to one that it cannot do without. Empty if there is none.
  std::string objection_below(NodeId top) const {
    std::set<ClassId> seen;
    for (std::vector<NodeId> stack{top}; !stack.empty();) {
      const NodeId node = stack.back();
      stack.pop_back();
      if (!places_.contains(node))
        return bench_.printer().head(graph_.head(node)) + " " + objection(node);
      for (const ClassId child : graph_.children(node)) {
        const NodeId oldest = oldest_node(graph_, child);
        const bool is_new = index(oldest) >= optimizer_.imported().sources.size();
        const bool is_constant = tensors_.facts(child).constancy == rules::Constancy::stored;
        const bool is_literal =
            graph_.op(oldest) == tensors_.ops().permute && !places_.contains(oldest);
        if (is_new && !is_constant && !is_literal && seen.insert(child).second)
          stack.push_back(oldest);
      }
    }
    return {};
  }

  std::string objection(NodeId node) const {
    if (std::ranges::count(graph_.children(node), graph_.class_of(node)) > 0)
      return "reads its own result";
    if (tensors_.site_of(node) == rules::kNoSite)
      return "is a movement that the backend does not allow";
    const rules::Site& site = tensors_.site(tensors_.site_of(node));
    const std::int64_t opset = opset_version(tensors_.dialect().opsets, "");
    const std::string fault = schema_fault(site, opset);
    if (!fault.empty()) return fmt::format("is not valid at opset {}: {}", opset, fault);
    const BackendSpec& backend = optimizer_.job().backend;
    if (const auto broken = violation(backend, ViewedSite(site).view()))
      return "breaks " + broken->text;
    if (std::isinf(optimizer_.layout_price(node)))
      return "is in a layout that the backend does not accept";
    return "has no kernel for its type, or one that the backend's options rule out as slow";
  }

  std::string cost_with(NodeId node, bool is_wanted) const {
    constexpr double kRuledOut = 1e15;
    extract::Problem problem = selection_.problem();
    const std::uint32_t place = places_.at(node);
    const std::uint32_t own = problem.nodes[place].eclass;
    for (std::uint32_t k = 0; k < problem.nodes.size(); ++k) {
      if (problem.nodes[k].eclass == own && (k == place) != is_wanted) {
        problem.nodes[k].cost[kFaults] += kRuledOut;
      }
    }
    if (is_wanted) problem.roots.push_back(own);
    problem.incumbent.clear();
    const extract::Solution other =
        extract::solve(problem, {.steps = optimizer_.job().options.limits.steps});
    if (!other.feasible || other.cost[kFaults] >= kRuledOut) {
      return "it would compute an op twice, or need its own result";
    }
    if (other.cost[kFaults] > best_.cost[kFaults]) {
      return "it would keep a node that the backend cannot run, or break a quantised unit";
    }
    const Report& report = optimizer_.job().report;
    const bool by_count = report.objective == Objective::count;
    const std::string time = !report.cost || report.cost->unit.empty() ? "cost" : report.cost->unit;
    const std::array<std::string, 2> measures{by_count                               ? "transposes"
                                              : report.objective == Objective::bytes ? "bytes moved"
                                                                                     : time,
                                              by_count ? "bytes moved" : "transposes"};
    for (const CostLevel level : {kFirstMeasure, kSecondMeasure}) {
      if (other.cost[level] == best_.cost[level]) continue;
      return fmt::format("{} would be {:.6g}, against {:.6g}", measures[level - kFirstMeasure],
                         other.cost[level], best_.cost[level]);
    }
    return fmt::format("it saves no {} or {}, and no op", measures[0], measures[1]);
  }

  Workbench& bench_;
  GraphOptimizer& optimizer_;
  rules::TensorEGraph& tensors_;
  const egraph::EGraph& graph_;
  Selection selection_;
  extract::Solution best_;
  /// In the problem, of each node that may be chosen.
  std::map<NodeId, std::uint32_t> places_;
};

}  // namespace

WhyChosen why_chosen(Workbench& bench) {
  if (bench.optimizer() == nullptr) {
    return
        [&bench](NodeId node, bool is_wanted) { return why_term_chosen(bench, node, is_wanted); };
  }
  return [choice = std::make_shared<TensorChoice>(bench)](NodeId node, bool is_wanted) {
    return choice->why(node, is_wanted);
  };
}

}  // namespace untwist::sandbox

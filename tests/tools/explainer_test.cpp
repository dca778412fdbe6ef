// Each step that explains a transpose is replayed with its one rule, in an e-graph of its own.
#include "tools/view/explainer.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "engine/formats/text/text.hpp"
#include "rules/language/constants.hpp"
#include "tools/check/random_graph.hpp"

namespace untwist::cli {
namespace {

using egraph::index;
using egraph::Rewrite;
using egraph::TermId;
using rules::AttrId;
using rules::ClassId;
using rules::NodeId;

/// An e-graph that holds the terms of one step and knows no equality.
class Replay {
 public:
  Replay(GraphOptimizer& source, const BackendSpec& backend)
      : source_(source),
        old_(source.tensors()),
        history_(*old_.graph().history()),
        symbols_(old_.symbols()),
        job_(backend, options_, symbols_),
        fresh_(job_, empty_, old_.dialect().opsets) {}

  /// Whether the rule called `name`, applied once, gives just the step's two sides.
  bool confirms(const Rewrite& step, std::string_view name) {
    for (const rewrite::Rule& rule : fresh_.runner().rules()) {
      fresh_.runner().set_enabled(rule.name, rule.name == name);
    }
    std::pair terms{step.before, step.after};
    if (step.backward) std::swap(terms.first, terms.second);
    // A constant that was just folded is named after the class that it came from.
    if (history_.head(terms.second).op == old_.ops().evaluated && terms.first == step.matched &&
        old_.graph().find(ClassId{index(history_.head(terms.second).attr)}) ==
            old_.graph().class_of(history_.node(terms.first)) &&
        name == "fold-constant") {
      const AttrId folded{index(copy(terms.first).id)};
      copies_[terms.second] = tensors().graph().add({tensors().ops().evaluated, folded});
    }
    copy(step.matched);
    const std::pair sides{copy(terms.first).id, copy(terms.second).id};
    bool confirmed = false;
    const auto observer = [&](const rewrite::Rule&, ClassId left, ClassId right) {
      confirmed = confirmed || sides == std::pair{left, right};
    };
    fresh_.runner().step(tensors().graph(), {.observer = observer, .dry_run = true});
    return confirmed;
  }

 private:
  rules::TensorEGraph& tensors() { return fresh_.tensors(); }

  AttrId copy_move(AttrId id) {
    if (id == egraph::kNoAttr) return id;
    const rules::Move& move = old_.moves()[id];
    rules::Moves& moves = tensors().moves();
    return moves.intern(moves.intern(old_.moves().shape(move.from)), move.shuffle,
                        moves.intern(old_.moves().shape(move.to)));
  }

  /// The node that a plan is for, as the step spells it.
  egraph::Added copy_planned(AttrId id) {
    const NodeId node = old_.graph().live(source_.planner().step(id).node);
    for (const auto& [term, added] : copies_) {
      if (old_.graph().live(history_.node(term)) == node) return added;
    }
    return copy(history_.term_of(node));
  }

  /// The same reordering of the same node.
  AttrId copy_plan(AttrId id) {
    const NodeId node = copy_planned(id).node;
    std::vector<AttrId> moves = source_.planner().plan(id).moves;
    for (AttrId& move : moves) move = copy_move(move);
    for (std::size_t k = 0; k < moves.size(); ++k) {
      if (moves[k] == egraph::kNoAttr) continue;
      const auto plan = fresh_.planner().follow(node, k, moves[k], false);
      if (plan && fresh_.planner().plan(*plan).moves == moves) return *plan;
    }
    throw InternalError("no tensor of the node leads to this plan");
  }

  egraph::Added copy(TermId term) {
    if (const auto found = copies_.find(term); found != copies_.end()) return found->second;
    std::vector<ClassId> operands;
    for (const TermId child : history_.children(term)) operands.push_back(copy(child).id);
    // A permute-each has no types for its results until it is known to equal the planned node.
    if (history_.head(term).op == old_.ops().result) {
      const auto [op, plan] = history_.head(history_.children(term)[0]);
      if (op == old_.ops().permute_each)
        tensors().graph().merge(operands[0], copy_planned(plan).id);
      tensors().graph().rebuild();
    }
    const egraph::Added added = copy_node(history_.node(term), operands);
    REQUIRE(added);
    return copies_[term] = added;
  }

  egraph::Added copy_node(NodeId node, std::span<const ClassId> operands) {
    const auto [op, attr] = old_.graph().head(node);
    const rules::TensorEGraph::Ops& ops = old_.ops();
    if (op == ops.value) return tensors().add_leaf(old_.leaf(node));
    if (op == ops.sizes) return tensors().add_sizes(old_.sizes(node));
    if (op == ops.result) return tensors().add_result(operands[0], index(attr));
    if (op == ops.permute) return tensors().graph().add({op, copy_move(attr)}, operands);
    if (op == ops.permute_each) return tensors().graph().add({op, copy_plan(attr)}, operands);
    if (op == ops.evaluated) {
      const ClassId id = old_.graph().class_of(node);
      return tensors().add_leaf(
          {kNoValue, old_.type(id), rules::ConstantEvaluator(old_).evaluate(id)});
    }
    return tensors().add(tensors().intern(old_.site(old_.site_of(node))), operands);
  }

  GraphOptimizer& source_;
  const rules::TensorEGraph& old_;
  const egraph::History& history_;
  const Options options_;
  const Graph empty_;
  SymbolTable symbols_;
  Job job_;
  GraphOptimizer fresh_;
  std::map<TermId, egraph::Added> copies_;
};

/// The links lead from the claim's one side to its other, and chain() leaves out none of them.
void check_links(const egraph::History& history, const egraph::Explanation& why, Claim claim) {
  const auto ends = [&](std::size_t lemma) {
    return std::pair{why.lemmas[lemma].start, why.lemmas[lemma].links.back().after};
  };
  CHECK(ends(0) == std::pair{claim.from, claim.to});
  std::set<std::pair<TermId, TermId>> steps;
  for (const Rewrite& step : chain(why)) steps.insert(std::minmax(step.before, step.after));
  for (const egraph::Explanation::Lemma& lemma : why.lemmas) {
    TermId at = lemma.start;
    for (const egraph::Explanation::Link& link : lemma.links) {
      if (link.rewrite) {
        CHECK(steps.contains(std::minmax(at, link.after)));
      } else {
        std::vector children(history.children(at).begin(), history.children(at).end());
        for (const auto [position, by] : link.children) {
          CHECK(std::exchange(children.at(position), ends(by).second) == ends(by).first);
        }
        CHECK(history.head(at) == history.head(link.after));
        CHECK(std::ranges::equal(children, history.children(link.after)));
      }
      at = link.after;
    }
  }
}

struct Replayed {
  /// Steps, by rule.
  std::map<std::string, int> steps;
  std::vector<Fate> fates;

  void add(Model model, const char* backend_name) {
    const BackendSpec backend = BackendSpec::load(backend_name);
    Watcher watcher{.record_history = true};
    watcher.extracted = [&](GraphOptimizer& optimizer) { replay_all(optimizer, backend); };
    optimize(model, backend, {}, watcher);
  }

  void replay_all(GraphOptimizer& optimizer, const BackendSpec& backend) {
    const egraph::EGraph& graph = optimizer.tensors().graph();
    Explainer explainer(optimizer);
    std::set<std::pair<TermId, TermId>> seen;
    for (std::size_t node = 0; node < optimizer.graph().nodes.size(); ++node) {
      if (!optimizer.graph().nodes[node].is("Transpose")) continue;
      fates.push_back(explainer.fate(node));
      for (const Claim& claim : explainer.claims(node)) {
        const egraph::Explanation why = explain(graph, claim.from, claim.to).value();
        check_links(*graph.history(), why, claim);
        for (const Rewrite& step : chain(why)) {
          if (!seen.insert(std::minmax(step.before, step.after)).second) continue;
          const std::string text =
              step.rule + "\n" + explainer.equation(step.before, step.after, "");
          CAPTURE(text);
          CHECK(Replay(optimizer, backend).confirms(step, step.rule));
          // The replay can fail: an unrelated rule does not give the step.
          if (steps[step.rule]++ > 0) continue;
          const char* other = step.rule == "invert" ? "cancel" : "invert";
          CHECK_FALSE(Replay(optimizer, backend).confirms(step, other));
        }
      }
    }
  }
};

TEST_CASE("each fate is told, and its steps replay") {
  Replayed replayed;
  replayed.add(parse_text_graph(Source("fates.utg", R"(
    x: f32[2,3,4]
    u: f32[1,5]
    v: f32[2,3,4]
    w: f32[2,3,4]
    a = Transpose(x, perm=[1,2,0])
    b = Transpose(x, perm=[1,2,0])
    c = Transpose(u, perm=[1,0])
    d = Transpose(v, perm=[1,0,2])
    e = Transpose(d, perm=[0,2,1])
    f = Transpose(w, perm=[2,0,1])
    g = Softmax(f, axis=0)
    h = Transpose(g, perm=[1,2,0])
    output a, b, c, e, h
  )")),
               "onnx-fewest");
  using enum Fate;
  CHECK(replayed.fates == std::vector{stays, shared, reshape, gone, replaced, gone, gone});
  CHECK(replayed.steps.contains("compose"));
}

TEST_CASE("the chain crosses every op between two transposes") {
  Replayed replayed;
  replayed.add(parse_text_graph(Source("region.utg", R"(
    x: f32[2,3,4]
    y = Transpose(Softmax(Relu(Transpose(x, perm=[0,2,1])), axis=1), perm=[0,2,1])
  )")),
               "onnx-fewest");
  CHECK(replayed.steps["axes-down"] + replayed.steps["axes-up"] == 1);
  CHECK(replayed.steps["elementwise-down"] + replayed.steps["elementwise-up"] == 1);
}

TEST_CASE("a step keeps apart two operands that are known to be equal") {
  Replayed replayed;
  replayed.add(parse_text_graph(Source("twins.utg", R"(
    x: f32[3,3]
    t = Transpose(x)
    a = MatMul(t, x)
    b = Transpose(MatMul(x, Transpose(t)))
    c = Transpose(Concat(Transpose(Relu(x)), Relu(t), axis=0))
  )")),
               "onnx-fewest");
  CHECK(replayed.steps.contains("flag-down"));
}

TEST_CASE("every step for every transpose of random models replays") {
  Replayed replayed;
  for (std::uint64_t seed = 1; seed <= 60; ++seed) {
    CAPTURE(seed);
    replayed.add(check::random_case(seed).model, seed % 2 == 0 ? "nhwc" : "onnx-fewest");
  }
  int total = 0;
  for (const auto& [rule, count] : replayed.steps) total += count;
  MESSAGE(total, " steps of ", replayed.steps.size(), " rules");
  CHECK(total > 200);
  CHECK(replayed.steps.size() >= 8);
}

}  // namespace
}  // namespace untwist::cli

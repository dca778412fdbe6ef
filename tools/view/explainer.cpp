#include "tools/view/explainer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/view/labels.hpp"

namespace untwist::cli {
namespace {

using egraph::Explanation;
using egraph::index;
using egraph::kNoNode;
using egraph::kNoTerm;
using egraph::TermId;
using rules::NodeId;

/// No standard rule looks or builds deeper.
constexpr int kDepth = 4;

}  // namespace

std::vector<egraph::Rewrite> chain(const Explanation& explanation) {
  struct Cursor {
    std::size_t lemma;
    std::size_t link = 0;
    std::size_t child = 0;
  };
  std::vector<bool> proved(explanation.lemmas.size());
  std::vector<bool> told(explanation.rewrites.size());
  std::vector<egraph::Rewrite> steps;
  for (std::vector<Cursor> stack{{0}}; !stack.empty();) {
    Cursor& at = stack.back();
    const std::vector<Explanation::Link>& links = explanation.lemmas[at.lemma].links;
    if (at.link == links.size()) {
      proved[at.lemma] = true;
      stack.pop_back();
      continue;
    }
    const Explanation::Link& link = links[at.link];
    if (at.child < link.children.size()) {
      const std::size_t lemma = link.children[at.child++].lemma;
      if (!proved[lemma]) stack.push_back({lemma});
      continue;
    }
    at = {at.lemma, at.link + 1};
    if (!link.rewrite || told[*link.rewrite]) continue;
    told[*link.rewrite] = true;
    egraph::Rewrite& step = steps.emplace_back(explanation.rewrites[*link.rewrite]);
    if (link.undone) {
      std::swap(step.before, step.after);
      step.backward = !step.backward;
    }
  }
  return steps;
}

Explainer::Explainer(GraphOptimizer& optimizer)
    : graph_(optimizer.graph()),
      tensors_(optimizer.tensors()),
      imported_(optimizer.imported()),
      choice_(optimizer.choice()),
      history_(*optimizer.tensors().graph().history()),
      terms_(graph_.values.size(), kNoTerm),
      operands_(tensors_.graph().class_id_count(), kNoTerm) {
  const auto note = [&](ValueId value, NodeId node) {
    terms_[value] = history_.term_of(node);
    TermId& operand = operands_[index(tensors_.graph().class_of(node))];
    if (operand == kNoTerm) operand = terms_[value];
    briefs_.try_emplace(terms_[value], value_label(graph_, value));
  };
  for (std::uint32_t id = 0; id < tensors_.graph().node_id_count(); ++id) {
    if (tensors_.graph().op(NodeId{id}) != tensors_.ops().value) continue;
    if (const ValueId value = tensors_.leaf(NodeId{id}).value; value != kNoValue) {
      note(value, NodeId{id});
    }
  }
  auto result = imported_.results.begin();
  for (std::size_t k = 0; k < graph_.nodes.size(); ++k) {
    const std::vector<ValueId>& outputs = graph_.nodes[k].outputs;
    for (const ValueId value : outputs) {
      if (value != kNoValue) note(value, outputs.size() == 1 ? imported_.nodes[k] : *result++);
    }
  }
}

NodeId Explainer::chosen(ValueId value) const {
  return choice_[index(tensors_.graph().find(imported_.classes[value]))];
}

TermId Explainer::result_term(NodeId top) {
  const egraph::EGraph& graph = tensors_.graph();
  for (std::vector<NodeId> stack{top};;) {
    const NodeId node = stack.back();
    std::vector<TermId> children;
    for (const rules::ClassId child : graph.children(node)) {
      children.push_back(operands_[index(child)]);
      if (children.back() == kNoTerm) stack.push_back(choice_[index(child)]);
    }
    if (stack.back() != node) continue;
    const TermId term = history_.instance(node, graph.head(node), children);
    stack.pop_back();
    if (stack.empty()) return term;
    operands_[index(graph.class_of(node))] = term;
  }
}

bool Explainer::moves_data(NodeId node) const {
  return tensors_.graph().op(node) == tensors_.ops().permute &&
         !tensors_.moves()[tensors_.graph().attr(node)].shuffle.empty();
}

Fate Explainer::fate(std::size_t node) const {
  const NodeId own = imported_.nodes[node];
  const bool is_permute = tensors_.graph().op(own) == tensors_.ops().permute;
  const NodeId now = chosen(graph_.nodes[node].outputs[0]);
  if (is_permute && !moves_data(own)) return Fate::reshape;
  if (now == kNoNode || (is_permute && !moves_data(now))) return Fate::gone;
  const std::uint32_t source = imported_.source(now);
  if (source == rules::Imported::kNone) return Fate::replaced;
  return source == node ? Fate::stays : Fate::shared;
}

std::vector<Claim> Explainer::claims(std::size_t node) {
  std::vector<Claim> found;
  std::vector<bool> lost(graph_.values.size());
  const auto any_lost = [&](const std::vector<ValueId>& values) {
    return std::ranges::any_of(values, [&](ValueId id) { return id != kNoValue && lost[id]; });
  };
  for (std::size_t k = node; k < graph_.nodes.size(); ++k) {
    const Node& reader = graph_.nodes[k];
    if (k != node && !any_lost(reader.inputs) &&
        std::ranges::none_of(reader.bodies, any_lost, &Body::captured)) {
      continue;
    }
    for (const ValueId value : reader.outputs) {
      if (value == kNoValue) continue;
      lost[value] = chosen(value) == kNoNode;
      if (lost[value]) continue;
      const TermId to = result_term(chosen(value));
      if (to != terms_[value]) found.push_back({value, terms_[value], to});
    }
  }
  return found;
}

std::set<TermId> Explainer::near(TermId top) const {
  std::set<TermId> found{top};
  for (int depth = 0; depth < kDepth; ++depth) {
    for (const TermId term : std::vector(found.begin(), found.end())) {
      found.insert(history_.children(term).begin(), history_.children(term).end());
    }
  }
  return found;
}

std::string Explainer::spell(TermId term, const std::set<TermId>& shared, int depth) {
  if (depth == kDepth || shared.contains(term)) return brief(term);
  auto [text, closing] = enode_label(tensors_, graph_, history_.node(term));
  for (const TermId child : history_.children(term)) text += " " + spell(child, shared, depth + 1);
  return text + closing;
}

const std::string& Explainer::brief(TermId top) {
  constexpr std::size_t kLongest = 48;
  for (std::vector<TermId> stack{top}; !stack.empty();) {
    const TermId term = stack.back();
    if (briefs_.contains(term)) {
      stack.pop_back();
      continue;
    }
    const std::span<const TermId> children = history_.children(term);
    std::copy_if(children.rbegin(), children.rend(), std::back_inserter(stack),
                 [&](TermId child) { return !briefs_.contains(child); });
    if (stack.back() != term) continue;
    auto [text, closing] = enode_label(tensors_, graph_, history_.node(term));
    for (const TermId child : children) text += " " + briefs_.at(child);
    text += closing;
    if (text.size() > kLongest) {
      definitions_.push_back(fmt::format("%{} = {}", ++abbreviations_, text));
      text = fmt::format("%{}", abbreviations_);
    }
    briefs_.emplace(term, std::move(text));
  }
  return briefs_.at(top);
}

std::string Explainer::equation(TermId left, TermId right, std::string_view indent) {
  std::set<TermId> shared;
  std::ranges::set_intersection(near(left), near(right), std::inserter(shared, shared.end()));
  std::string text = fmt::format("{}  {}\n", indent, spell(left, shared, 0));
  text += fmt::format("{}= {}\n", indent, spell(right, shared, 0));
  for (const std::string& definition : std::exchange(definitions_, {})) {
    text += fmt::format("{}  where {}\n", indent, definition);
  }
  return text;
}

}  // namespace untwist::cli

// Finds how near a pattern comes to matching, by searching for more and more of it.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tools/check/checker.hpp"
#include "tools/sandbox/why_not.hpp"

namespace untwist::sandbox {
namespace {

using rewrite::Pattern;
using rewrite::VariableId;

/// The first nodes of one pattern, in preorder. Any class stands where each later one did.
class Prefix {
 public:
  Prefix(const rewrite::Query& query, const Pattern& root, std::size_t count)
      : given_(query), left_(count), strict_{query.language, root} {
    cut(strict_.pattern);
    loose_ = strict_;
    loosen(loose_.pattern);
  }

  /// Each node has a variable of its own.
  const rewrite::Query& strict() const { return strict_; }
  /// The same, but with any attributes.
  const rewrite::Query& loose() const { return loose_; }

 private:
  VariableId add(rewrite::Variable variable) {
    strict_.variables.push_back(std::move(variable));
    return static_cast<VariableId>(strict_.variables.size() - 1);
  }

  void cut(Pattern& pattern) {
    if (pattern.form == Pattern::Form::Node && left_ == 0) {
      pattern = {.variable = add({"_", rewrite::kClassType})};
      return;
    }
    for (VariableId* variable : {&pattern.variable, &pattern.attribute_variable}) {
      if (*variable == rewrite::kNoVariable) continue;
      const auto [entry, is_new] = renumbered_.try_emplace(*variable);
      if (is_new) entry->second = add(given_.variables[*variable]);
      *variable = entry->second;
    }
    if (pattern.form != Pattern::Form::Node) return;
    --left_;
    pattern.node_variable = add({"_", rewrite::kNodeType});
    for (Pattern& child : pattern.children) cut(child);
  }

  static void loosen(Pattern& pattern) {
    pattern.attribute.reset();
    pattern.condition.reset();
    for (Pattern& child : pattern.children) loosen(child);
  }

  const rewrite::Query& given_;
  std::size_t left_;
  rewrite::Query strict_, loose_;
  std::map<VariableId, VariableId> renumbered_;
};

std::vector<rewrite::Match> matches_at(Workbench& bench, const rewrite::Query& query,
                                       std::optional<egraph::ClassId> at) {
  constexpr std::size_t kMostMatches = 100'000;
  std::vector<rewrite::Match> all = search(bench.graph(), query, at ? kMostMatches : 1);
  std::erase_if(all,
                [&](const auto& match) { return at && match.root != bench.graph().find(*at); });
  return all;
}

/// "'Relu' of 1 operand".
std::string wanted(const rewrite::Query& query, const Pattern& node) {
  std::string name = node.op ? "'" + query.language->op(*node.op).name + "'" : "node";
  for (const std::string& family : query.language->family_names()) {
    if (node.family == query.language->find_family(family)) name = "op of '" + family + "'";
  }
  const bool has_run = std::ranges::count(node.children, Pattern::Form::Run, &Pattern::form) > 0;
  return has_run || node.children.empty()
             ? name
             : name + " of " + counted(node.children.size(), "operand");
}

/// Empty if the pattern matches.
std::string shortfall(Workbench& bench, const rewrite::Query& query, const Pattern& root,
                      std::optional<egraph::ClassId> at) {
  const std::size_t size = rewrite::Query{query.language, root}.nodes().size();
  std::string place = at ? "at " + bench.describe(*at) + ": " : "";
  for (std::size_t count = 1; count <= size; ++count) {
    const Prefix prefix(query, root, count);
    if (const auto found = matches_at(bench, prefix.strict(), at); !found.empty()) {
      place = "at " + bench.describe(found[0].root) + ": ";
      continue;
    }
    const std::vector<const Pattern*> nodes = prefix.strict().nodes();
    for (const rewrite::Match& near : matches_at(bench, prefix.loose(), at)) {
      for (const Pattern* node : nodes) {
        const egraph::NodeId own = near.values[node->node_variable].as_node();
        std::string fault = mismatch(*node, near);
        if (node->attribute.value_or(bench.graph().attr(own)) != bench.graph().attr(own)) {
          const std::string& op = query.language->op(*node->op).name;
          fault = query.language->op(*node->op).attribute
                      ? "its last argument is another"
                      : fmt::format("({0} ...) has no attributes; (?f:{0} ...) has any", op);
        }
        if (fault.empty()) continue;
        const auto label = [&](egraph::ClassId id) { return bench.describe(id); };
        return fmt::format("at {}: {} does not match: {}", bench.describe(near.root),
                           bench.printer().node(own, label), fault);
      }
    }
    if (count == 1) return place + "there is no such " + wanted(query, *nodes.back());
    return fmt::format("{}the pattern matches as far as its {}, which is not there", place,
                       wanted(query, *nodes.back()));
  }
  return {};
}

}  // namespace

std::string why_no_match(Workbench& bench, const rewrite::Query& query,
                         std::optional<egraph::ClassId> at) {
  std::string why = shortfall(bench, query, query.pattern, at);
  for (const Pattern& other : query.others) {
    if (why.empty()) why = shortfall(bench, query, other, {});
  }
  if (why.empty())
    return "its nodes are there, but never with a repeated variable the same in each";
  const std::string hint =
      bench.tensors() == nullptr ? "" : check::pattern_hint(query, *bench.tensors());
  return hint.empty() || why.ends_with(hint) ? why : why + "; " + hint;
}

}  // namespace untwist::sandbox

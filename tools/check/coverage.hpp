// What a rule's pattern leaves open, and how much of that the checker's graphs have had.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/rewrite/pattern.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::check {

class Coverage {
 public:
  /// The query is in the language of `tensors`.
  Coverage(const rewrite::Query& query, const rules::TensorEGraph& tensors);

  /// Notes a graph in which the pattern matched.
  void note(const Graph& graph);
  /// Such as "Det", "Conv's group" and "Pad's mode="wrap"": each op that the pattern allows, each
  /// attribute that it leaves open, and each value in standard.attributes, that no graph had.
  std::vector<std::string> untried() const;

 private:
  struct Op {
    bool is_tried = false;
    /// Those that are open. Each has the values that it has had, other than its default.
    std::map<std::string, std::set<std::string>> attributes;
  };

  std::map<std::string, Op> ops_;
};

}  // namespace untwist::check

// The files that show one run of `untwist optimize`: --html, --dot and --egraph-json.
#pragma once

#include "library/optimizer/graph_optimizer.hpp"
#include "tools/view/drawing.hpp"

namespace untwist::cli {

class Pictures {
 public:
  struct Wanted {
    bool html = false, dot = false, egraph_json = false;
  };

  explicit Pictures(Wanted wanted) : wanted_(wanted) {}

  /// Gathers what the wanted files need, and nothing else. It refers to this object.
  Watcher watcher();

  // Once the watched run has given its report.
  /// As JSON, for page().
  std::string page_data(const Report& report, const std::string& title);
  std::string dot(const Report& report);
  const std::string& egraph_json() const { return egraph_json_; }

 private:
  bool note_iteration(GraphOptimizer& optimizer);

  Wanted wanted_;
  Drawing before_, after_;
  std::string egraph_json_;
  /// As JSON: each iteration of the main graph's e-graph.
  std::vector<std::string> iterations_;
  std::vector<rules::NodeId> chosen_;
  /// Whether every iteration so far was small enough to draw.
  bool drawing_ = true;
  /// As they were at the last iteration.
  std::size_t node_ids_ = 0;
  std::vector<rewrite::RuleProfile> profile_;
};

/// The HTML page that shows Pictures::page_data().
std::string page(const std::string& json);

}  // namespace untwist::cli

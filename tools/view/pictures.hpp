// The files that show one run of `untwist optimize`: --html, --dot and --egraph-json.
#pragma once

#include "engine/formats/files/output_files.hpp"
#include "library/optimizer/graph_optimizer.hpp"
#include "tools/commands/command.hpp"
#include "tools/view/drawing.hpp"

namespace untwist::cli {

class Pictures {
 public:
  /// `arguments` must outlive it.
  explicit Pictures(const Arguments& arguments) : arguments_(arguments) {}

  /// Gathers what the files that were asked for need, and nothing else. It refers to this object.
  Watcher watcher();
  /// Adds those files, once the watched run has given `report`.
  void stage(const Report& report, OutputFiles& files);

 private:
  bool note_iteration(GraphOptimizer& optimizer);
  std::string page(const Report& report) const;

  const Arguments& arguments_;
  Drawing before_, after_;
  std::string egraph_json_;
  /// As JSON: each iteration of the main graph's e-graph, and the nodes that were extracted.
  std::vector<std::string> iterations_, chosen_;
  /// Whether every iteration so far was small enough to draw.
  bool drawing_ = true;
  /// As they were at the last iteration.
  std::size_t node_ids_ = 0;
  std::vector<rewrite::RuleProfile> profile_;
};

}  // namespace untwist::cli

// What optimize() did. docs/optimize.md describes the JSON form.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/tally.hpp"
#include "library/optimizer/options.hpp"

namespace untwist {

/// A transpose that is left, and the two ops whose demands conflict at it.
struct Remaining {
  /// The name of the tensor that it reads.
  std::string tensor;
  std::string type;
  std::vector<std::int64_t> perm;
  double bytes = 0;
  /// The nearest op or input that fixes the order before it, and the nearest that fixes it after.
  std::string producer;
  std::string consumer;
  /// Its estimated cost, if the report has one.
  double cost = 0;
};

/// An amount for the input, as Report::before counts that, and for the result.
struct Change {
  double before = 0;
  double after = 0;
  /// Of a cost. Empty if a function gave it.
  std::string unit;
};

struct RuleReport {
  std::string name;
  std::uint64_t matches = 0;
  std::uint64_t new_nodes = 0;
  /// 0 unless Options::time_rules.
  double seconds = 0;
};

struct BoundaryReport {
  bool is_input = true;
  std::string name;
  /// The new tensor is the old one, permuted by this.
  std::vector<std::int64_t> perm;
};

struct Report {
  std::string backend;
  Objective objective = Objective::count;
  /// Once each op that demands a layout is wrapped in permutes.
  Tally before;
  Tally after;
  /// The estimated cost of a run, if there are costs.
  std::optional<Change> cost;
  /// The most memory that tensors which depend on an input take at once.
  Change peak_bytes;
  /// Whether the e-graph was saturated, and no graph in it is better.
  bool optimal = true;
  /// On the objective's first measure, among the graphs that the e-graph held.
  double lower_bound = 0;
  /// If not optimal: the names of the limits that were reached.
  std::vector<std::string> stopped_by;
  /// If a limit stopped an e-graph's growth: the rule that had made the most nodes.
  std::string fastest_growing_rule;
  /// Summed over the e-graphs of the main graph, the bodies and the functions.
  std::uint64_t nodes = 0;
  std::uint64_t classes = 0;
  std::uint64_t iterations = 0;
  double seconds = 0;
  std::vector<Remaining> remaining;
  std::vector<RuleReport> rules;
  std::vector<BoundaryReport> boundaries;
  /// A line for each node that the backend leaves to the host.
  std::vector<std::string> host_nodes;
  std::size_t host_nodes_before = 0;
  /// A line for each of the caller's own rules and rows that could not be checked by value.
  std::vector<std::string> on_trust;
};

std::string to_json(const Report& report);
/// A few lines for a person.
std::string summary(const Report& report);
/// "1.5 MiB".
std::string format_bytes(double bytes);
/// "1,250,000", "12.5": a cost, without its unit.
std::string format_cost(double cost);

}  // namespace untwist

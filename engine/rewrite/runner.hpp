// Applies rules to an e-graph until nothing changes or a limit is reached.
//
//   Runner runner(parse_rules(language, Source::read("algebra.rules")));
//   const RunResult result = runner.run(graph, {.limits = {.nodes = 100'000}});
//   if (result.stop != Stop::Saturated) warn(name(result.stop), runner.fastest_growing()->name);
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/rewrite/rule.hpp"

namespace untwist::rewrite {

inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

/// For one call of run(). Only the limits on nodes and iterations stop at the same place on
/// every machine.
struct Limits {
  /// Live nodes. The match that passes the limit is still applied in full.
  std::uint64_t nodes = kUnlimited;
  std::uint64_t iterations = kUnlimited;
  double seconds = std::numeric_limits<double>::infinity();
  /// Of the graph, the indexes and the pending matches.
  std::uint64_t memory_bytes = kUnlimited;
};

enum class Stop : std::uint8_t {
  Saturated,
  NodeLimit,
  IterationLimit,
  TimeLimit,
  MemoryLimit,
  Cancelled,
  Goal,
};

/// "saturated", "nodes", "iterations", "time", "memory", "cancelled" or "goal".
std::string_view name(Stop stop);

struct Progress {
  /// Those that are finished.
  std::uint64_t iterations = 0;
  std::size_t nodes = 0;
  std::size_t classes = 0;
  double seconds = 0;
};

/// A rule that finds more than `matches` new ones sits out for `iterations`. Each time that it
/// does, both double for it. No match is lost: a run is saturated only once all have been applied.
struct BackOff {
  std::uint64_t matches = 1000;
  std::uint64_t iterations = 5;
};

struct RunOptions {
  Limits limits;
  /// For finding and sifting matches. The graph comes out the same, id for id, with any number.
  unsigned threads = 1;
  /// Whether to fill in RuleProfile::seconds, which costs readings of the clock.
  bool time_rules = false;
  /// Called about every `progress_seconds`, within an iteration too. False cancels the run.
  std::function<bool(const Progress&)> progress;
  double progress_seconds = 0.1;
  /// Called for each applied match, when both sides are built and before they are merged.
  std::function<void(const Rule&, ClassId left, ClassId right)> observer;
  /// Builds both sides of each match and tells the observer, but merges nothing.
  bool dry_run = false;
  /// With none, each iteration applies every match.
  std::optional<BackOff> back_off;
  /// Asked before each iteration and after the last, of the rebuilt graph. True ends the run.
  std::function<bool(const EGraph&)> goal;
};

struct RunResult {
  Stop stop = Stop::Saturated;
  /// The last one, which finds that nothing changes, is counted.
  std::uint64_t iterations = 0;
  double seconds = 0;
};

struct RuleProfile {
  std::uint64_t matches = 0;
  std::uint64_t new_nodes = 0;
  /// Matches that made two classes one, or gave a class a new node.
  std::uint64_t merges = 0;
  double seconds = 0;
};

/// An iteration finds the matches in the graph as it stands, applies them rule by rule in the
/// order given, and rebuilds. It looks only at matches that involve a change: a new node, a
/// merged class, or a class whose analysis changed. An iteration that changes nothing also tries
/// again each dropped match whose conditions may have come true, so Saturated means that no rule
/// can fire.
///
/// A runner remembers the last graph that it ran on and carries on from there, whatever was
/// added or merged meanwhile. On any other graph, a restored copy included, it starts afresh.
class Runner {
 public:
  explicit Runner(std::vector<Rule> rules = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// Not during a run. The rule will see the whole graph.
  void add_rule(Rule rule);
  /// Not during a run. Says whether any rule has that name.
  bool set_enabled(std::string_view name, bool enabled);
  bool is_enabled(std::size_t rule) const;
  /// From now on, a match of the rule is skipped unless `admits` is true of the class that it would
  /// add to. The rule's left side must be its root or a variable.
  void set_gate(std::size_t rule, std::function<bool(ClassId)> admits);
  /// Makes the next iteration look at every match again.
  void rematch();

  /// The graph is rebuilt and valid after any stop, and a later run loses no match.
  /// A Contradiction from the analysis becomes an InputError at the place of the rule.
  RunResult run(EGraph& graph, const RunOptions& options = {});
  /// One iteration. It stops with IterationLimit if the graph changed.
  RunResult step(EGraph& graph, RunOptions options = {});

  std::span<const Rule> rules() const;
  /// One for each of rules(), summed over all runs.
  std::span<const RuleProfile> profile() const;
  /// The rule that has made the most nodes, or null if none has made any.
  const Rule* fastest_growing() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace untwist::rewrite

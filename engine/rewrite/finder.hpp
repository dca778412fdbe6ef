// The first half of an iteration: finding the new matches of every rule, on one thread or several.
//
// With several threads the work is cut into tasks, whose rows are joined in the order in which one
// thread would have found them. So the rows never depend on the number of threads.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "engine/rewrite/matcher.hpp"
#include "engine/rewrite/recipe.hpp"
#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/schedule.hpp"
#include "engine/rewrite/script.hpp"

namespace untwist::rewrite {

/// A rule, ready to run.
struct CompiledRule {
  Program program;
  std::optional<Recipe> recipe;
  std::optional<Script> script;
  /// The matches of this iteration.
  Pending pending;
  Schedule schedule;
  /// The nodes of its pattern that have a condition.
  std::vector<Pattern> conditional;
  /// Whether a match that was dropped may hold later, though nothing in it has changed.
  bool may_wait = false;
  /// The rows of such matches.
  std::vector<std::uint32_t> waiting;
  /// If set, it is asked of the class at `gated_word` of each row.
  std::function<bool(ClassId)> gate;
  std::size_t gated_word = 0;
  /// Reused for each match that goes to the Evaluator.
  Match match;
  bool enabled = true;
};

std::size_t pending_bytes(std::span<const CompiledRule> rules);

class Finder {
 public:
  struct Request {
    const EGraph& graph;
    const MatchIndex& index;
    std::span<CompiledRule> rules;
    /// Gains the counts of matches and, if `time_rules`, the seconds.
    std::span<RuleProfile> profile;
    /// Whether matches that would change nothing may be left out.
    bool may_drop;
    bool time_rules;
    unsigned threads;
  };

  /// `checkpoint` is called now and then, on the calling thread, with the size of the rows that
  /// have been found. It may throw.
  explicit Finder(std::function<void(std::size_t bytes)> checkpoint);

  /// Fills the pending matches of each rule, which must have none.
  void find(const Request& request);

 private:
  /// One plan, from some nodes or else from the changed children of wide nodes.
  struct Task {
    std::size_t rule;
    const JoinOrder* plan;
    std::span<const NodeId> nodes;
  };

  /// What one thread needs.
  class Worker {
   public:
    explicit Worker(std::function<void()> checkpoint);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    /// The tasks between these two calls are of one rule, and go to `pending`, which is empty.
    void begin(const Request& request, std::size_t rule, Pending& pending);
    void run(const Task& task);
    /// Returns the number of matches, with those that were dropped.
    std::size_t end();

   private:
    void sift();

    Matcher matcher_;
    Rows scratch_;
    const EGraph* graph_ = nullptr;
    const Recipe* recipe_ = nullptr;
    Pending* pending_ = nullptr;
    std::size_t width_ = 0;
    /// How many words of the rows have been through sift().
    std::size_t sifted_ = 0;
    std::size_t matched_words_ = 0;
  };

  class Team;

  template <class Visit>
  static void for_each_task(const Request& request, std::size_t rule, const Visit& visit);

  std::function<void(std::size_t)> checkpoint_;
  std::span<const CompiledRule> rules_;
  Worker alone_;
};

}  // namespace untwist::rewrite

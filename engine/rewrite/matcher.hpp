// Runs compiled plans over a rebuilt e-graph, which it only reads.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "engine/egraph/internals.hpp"
#include "engine/rewrite/match_index.hpp"
#include "engine/rewrite/program.hpp"

namespace untwist::rewrite {

/// Matches, as rows of Program::row words, one after another.
using Rows = egraph::Column<std::uint32_t>;

class Matcher {
 public:
  /// `checkpoint` is called after every few thousand nodes tried. It may remove rows, or throw.
  explicit Matcher(std::function<void()> checkpoint) : checkpoint_(std::move(checkpoint)) {}

  /// Says where the searches that follow look, and where their rows go. Those are traced rows if
  /// the graph records history.
  void aim(const EGraph& graph, const MatchIndex& index, const Program& program, Rows& rows);

  /// Finds the matches whose plan starts at one of `nodes`; if `changed_only`, at those of them
  /// that have changed in a way that matters. Their ops must be ones that the plan starts with.
  void search(const JoinOrder& plan, std::span<const NodeId> nodes, bool changed_only);
  /// Finds the matches that go through a changed child of a wide node.
  void search_wide_uses(const JoinOrder& plan);

 private:
  static constexpr std::int32_t kCheckpointInterval = 4096;

  /// A demand that the fixed child number `child` be at `position` among a node's children.
  struct Pin {
    std::uint32_t child;
    std::uint32_t position;
  };
  static constexpr Pin kNoPin{~std::uint32_t{0}, 0};

  class Sieve;

  void take(const Join* step);
  void take_members(const Join* step);
  void take_uses(const Join* step);
  void take_listed(const Join* step, std::span<const egraph::Use> list, std::uint32_t child);
  void take_lookup(const Join* step);
  NodeId end_of_candidates(const Join& step) const;
  bool is_allowed(const Join& step, NodeId node) const;
  bool has_neighbours(const Join& step, ClassId owner, std::array<ClassId, 2> children) const;
  void try_each_plain(const Join* step, std::span<const NodeId> nodes);
  void try_plain(const Join* step, NodeId node);
  void try_general(const Join* step, NodeId node, Pin pin);
  void proceed(const Join* step);
  void count_work(std::ptrdiff_t amount);

  std::function<void()> checkpoint_;
  const EGraph* graph_ = nullptr;
  const MatchIndex* index_ = nullptr;
  std::span<const Register> row_;
  Rows* rows_ = nullptr;
  const Join* last_ = nullptr;
  egraph::Column<std::uint32_t> registers_;
  std::int64_t work_left_ = kCheckpointInterval;
};

}  // namespace untwist::rewrite

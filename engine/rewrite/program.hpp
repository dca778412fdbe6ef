// A pattern compiled for matching.
//
// Each node of the pattern is an atom, with a frame of registers that the matcher fills from the
// e-node bound to it. Shared variables and the edges between atoms are then equalities between
// registers. There is a plan for each atom, which starts at a changed node bound to that atom
// and joins outwards, up through uses and down through members. Atoms before the start must be
// unchanged, so a match that involves several changes is still found once (semi-naive evaluation).
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/egraph/changes.hpp"
#include "engine/rewrite/action.hpp"
#include "engine/rewrite/match_index.hpp"
#include "engine/rewrite/pattern.hpp"

namespace untwist::rewrite {

using Register = std::uint32_t;

/// The places in a frame. A plain atom uses only those up to kOwner.
namespace frame {
inline constexpr Register kNode = 0;
inline constexpr Register kAttr = 1;
inline constexpr Register kFirstChildren = 2;
inline constexpr Register kOwner = 4;
inline constexpr Register kOp = 5;
/// The first child and the length of each of two runs.
inline constexpr Register kRuns = 6;
inline constexpr Register kLaterChildren = 10;

/// Of the k-th child that is not in a run.
constexpr Register child(std::uint32_t k) {
  return k < 2 ? kFirstChildren + k : kLaterChildren + k - 2;
}
}  // namespace frame

struct Atom {
  Register base = 0;
  SelectorId selector = 0;
  /// A named op with at most two children and no run, which one comparison of `tag` recognises.
  bool is_plain = false;
  std::uint32_t tag = 0;
  /// The node's attribute, under the mask, must be this.
  std::uint32_t attr = 0;
  std::uint32_t attr_mask = 0;
  /// The children that are not in a run.
  std::uint32_t fixed_count = 0;
  std::uint32_t run_count = 0;
  /// How many fixed children come before each run.
  std::array<std::uint32_t, 2> run_at{};
  /// The changes to its node that can make a match new.
  egraph::ChangeMask relevant = 0;
};

/// Binds one more atom.
struct Join {
  enum class Access : std::uint8_t {
    Start,
    /// The members of the class in `from`.
    Members,
    /// The nodes that read the class in `from` as their fixed child number `child`.
    Uses,
    /// The one node with the attribute and children in `key`.
    Lookup,
  };

  Atom atom;
  Access access = Access::Start;
  Register from = 0;
  std::uint32_t child = 0;
  std::array<Register, 3> key{};
  /// A node with any of these changes is left to another plan.
  egraph::ChangeMask excluded = 0;
  /// If there are any of these, a node must have one.
  egraph::ChangeMask required = 0;
  std::vector<std::array<Register, 2>> equalities;
  /// What the atom's class and first two fixed children must have, for later steps to succeed.
  Surroundings needs;
};

using JoinOrder = std::vector<Join>;

struct Program {
  /// This one always holds 0.
  static constexpr Register kZero = 0;

  Register register_count = 1;
  /// The has_member() bits of its atoms' selectors.
  Summary selectors = 0;
  /// One for each atom, in preorder.
  std::vector<JoinOrder> plans;
  /// If all atoms are plain: for each plan after the first, one that finds the same matches from
  /// the old nodes at the root. In a graph that grows fast those are fewer than the changed ones.
  std::vector<JoinOrder> plans_from_root;
  /// The registers that make up a match's row: the root's class, then each variable. A run takes
  /// three: its node, its first child and its length.
  std::vector<Register> row;
  /// The same, and then the node of each atom: what a Tracer needs.
  std::vector<Register> traced_row;

  const std::vector<Register>& row_for(const EGraph& graph) const {
    return graph.history() != nullptr ? traced_row : row;
  }
};

/// `sees_ids` says that the matches go to code that may tell a class by its id, so that any merge
/// of a bound class makes a match new. What the plans look up is registered with `index`.
Program compile(const Query& query, bool sees_ids, MatchIndex& index, Demand demand = {});

/// Where a variable's words begin in a row.
std::uint32_t column_of(const Query& query, VariableId variable);

/// Fills in a match whose vectors have room for the query's variables.
void unpack(const std::uint32_t* row, Match& match);

}  // namespace untwist::rewrite

// The fast way to apply a rule whose right side only builds nodes of up to two children.
//
// In a large graph it works on a batch of matches at a time, one node of the right side after
// another, so that the hash table's cache misses overlap.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/rewrite/action.hpp"
#include "engine/rewrite/matcher.hpp"

namespace untwist::rewrite {

/// What a match has left to do. Matches that need no new class are best applied first: they show
/// which old classes are equal, so the rest make few nodes that will turn out to be doubles.
enum class Need : std::uint8_t {
  /// The right side exists, in another class.
  Merge,
  /// All of it exists but its top node.
  Top,
  /// Anything. Only these rows are the Program's; the others hold what Recipe::sift() looked up.
  All,
  /// Such a match is dropped.
  Nothing,
};
/// Those that have rows, in the order in which they are applied.
inline constexpr std::array kNeeds{Need::Merge, Need::Top, Need::All};

/// The matches of one rule, by their need.
class Pending {
 public:
  Rows& operator[](Need need) { return rows_[static_cast<std::size_t>(need)]; }
  const Rows& operator[](Need need) const { return rows_[static_cast<std::size_t>(need)]; }

  std::size_t bytes() const { return rows_[0].bytes() + rows_[1].bytes() + rows_[2].bytes(); }
  bool empty() const { return bytes() == 0; }
  void clear() {
    for (Rows& rows : rows_) rows.clear();
  }
  void append(const Pending& later) {
    for (const Need need : kNeeds) (*this)[need].append(later[need]);
  }

 private:
  std::array<Rows, kNeeds.size()> rows_;
};

class Recipe {
 public:
  static constexpr std::size_t kBatch = 128;
  /// A graph of up to this many nodes stays in the cache, where batches only cost.
  static constexpr std::size_t kLargestCached = 4096;

  /// Nothing if the rule needs the Evaluator.
  static std::optional<Recipe> compile(const Rule& rule);

  /// The words in a row.
  std::size_t width(Need need) const { return code(need).width; }
  /// The most nodes that one row can add.
  std::size_t size(Need need) const { return code(need).steps.size(); }

  /// Looks up the right sides of the rows of Need::All, from word `begin` on, and removes those
  /// that are already in the root's class. If the graph has no analysis, it moves those that need
  /// less than all. It only reads the graph. `scratch` is working space.
  void sift(const EGraph& graph, Pending& pending, std::size_t begin, Rows& scratch) const;

  /// Makes the classes in up to 65,536 rows canonical, and leaves out most of the rows that then
  /// repeat an earlier one. Returns how many remain. It only reads the graph.
  std::size_t condense(const EGraph& graph, Need need, std::uint32_t* rows,
                       std::size_t count) const;

  /// Applies up to kBatch rows to a graph that has no analysis. Returns how many changed a class.
  std::size_t apply(EGraph& graph, Need need, const std::uint32_t* rows, std::size_t count,
                    Rows& scratch) const;

 private:
  /// A batch is a table with a column for each word of a row, one of zeros, and one for each step.
  using Slot = std::uint32_t;

  /// Builds one node.
  struct Build {
    std::uint32_t tag;
    std::uint32_t arity;
    /// The attribute is this constant or, if that is 0, what the slot holds.
    std::uint32_t attr;
    Slot attr_slot;
    std::array<Slot, 2> children;
  };

  /// For the rows of one need. Each starts with the root's class.
  struct Code {
    std::uint32_t width = 0;
    std::vector<Build> steps;
    Slot result = 0;
    /// Where sift() takes the words of a row from.
    std::vector<Slot> sources;
    /// The words of a row that are read as classes.
    std::vector<Slot> classes;

    Slot zeros() const { return width; }
    Slot slot_of_step(std::size_t step) const { return static_cast<Slot>(width + 1 + step); }
  };

  class Batch;

  static std::optional<Slot> add_steps(Code& code, const Query& query, const Expression& e);
  static Code top_of(const Code& all);
  static std::vector<Slot> classes_read(const Code& code);
  static std::size_t apply_in_turn(EGraph& graph, const Code& code, const std::uint32_t* rows,
                                   std::size_t count, Rows& scratch);
  static std::size_t apply_abreast(EGraph& graph, const Code& code, const std::uint32_t* rows,
                                   std::size_t count, Rows& scratch);
  const Code& code(Need need) const { return codes_[static_cast<std::size_t>(need)]; }

  std::array<Code, kNeeds.size()> codes_;
};

}  // namespace untwist::rewrite

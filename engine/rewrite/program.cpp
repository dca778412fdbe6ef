#include "engine/rewrite/program.hpp"

#include <algorithm>
#include <utility>

#include "engine/egraph/internals.hpp"

namespace untwist::rewrite {
namespace {

using Access = Join::Access;

constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// Registers of one group must be equal. Each variable is a group, as is each atom's class.
struct Occurrence {
  std::uint32_t group;
  Register place;
};

/// An atom, with what planning needs to know of it.
struct LocatedAtom {
  Atom atom;
  std::uint32_t parent = kNone;
  /// Which fixed child of its parent it is.
  std::uint32_t position = 0;
  std::uint32_t class_group = kNone;
  std::uint32_t attr_group = kNone;
  std::vector<std::uint32_t> child_groups;
  std::vector<Occurrence> occurrences;
};

class Compiler {
 public:
  Compiler(const Query& query, MatchIndex& index, Demand demand)
      : query_(query),
        demand_(demand),
        index_(index),
        words_(query.variables.size()),
        // A node variable has a second group, for its attribute.
        group_count_(2 * query.variables.size()) {}

  Program compile(bool sees_ids) {
    add_site(query_.pattern, kNone, 0);
    for (const Pattern& other : query_.others) add_site(other, kNone, 0);
    for (LocatedAtom& located : atoms_) located.atom.relevant = relevant_changes(located, sees_ids);
    program_.row.push_back(atoms_[0].atom.base + frame::kOwner);
    for (const std::vector<Register>& words : words_) {
      program_.row.insert(program_.row.end(), words.begin(), words.end());
    }
    program_.traced_row = program_.row;
    for (std::uint32_t start = 0; start < atoms_.size(); ++start) {
      program_.traced_row.push_back(atoms_[start].atom.base + frame::kNode);
      program_.selectors |= has_member(atoms_[start].atom.selector);
      program_.plans.push_back(plan_from(start));
    }
    if (std::ranges::all_of(atoms_,
                            [](const LocatedAtom& located) { return located.atom.is_plain; })) {
      for (const LocatedAtom& located : std::span(atoms_).subspan(1))
        program_.plans_from_root.push_back(plan_from_root(located.atom));
    }
    return std::move(program_);
  }

 private:
  Atom make_atom(const Pattern& pattern) {
    // A variable that heads several nodes stands for the first of them.
    const NodeFilter* filter =
        pattern.node_variable == demand_.node ? std::exchange(demand_.filter, nullptr) : nullptr;
    Atom atom{.base = program_.register_count,
              .selector = index_.selector(pattern.op, pattern.family, filter)};
    for (const Pattern& child : pattern.children) {
      if (child.form == Pattern::Form::Run) {
        atom.run_at[atom.run_count++] = atom.fixed_count;
      } else {
        ++atom.fixed_count;
      }
    }
    atom.is_plain = pattern.node_variable == kNoVariable && pattern.op && atom.run_count == 0 &&
                    atom.fixed_count <= 2;
    if (atom.is_plain) atom.tag = egraph::Internals::make_tag(*pattern.op, atom.fixed_count);
    if (pattern.attribute) {
      atom.attr = egraph::index(*pattern.attribute);
      atom.attr_mask = kNone;
    }
    program_.register_count +=
        atom.is_plain ? frame::kOwner + 1 : frame::kLaterChildren + atom.fixed_count;
    return atom;
  }

  /// Returns the group of the atom's class.
  std::uint32_t add_site(const Pattern& pattern, std::uint32_t parent, std::uint32_t position) {
    const auto self = static_cast<std::uint32_t>(atoms_.size());
    atoms_.emplace_back();
    LocatedAtom located{make_atom(pattern), parent, position};
    const Register base = located.atom.base;
    const auto occurs = [&](std::uint32_t group, Register place) {
      located.occurrences.push_back({group, base + place});
      if (group < words_.size() && words_[group].empty()) words_[group] = {base + place};
      return group;
    };
    located.class_group =
        occurs(pattern.variable == kNoVariable ? group_count_++ : pattern.variable, frame::kOwner);
    if (pattern.attribute_variable != kNoVariable) {
      located.attr_group = occurs(pattern.attribute_variable, frame::kAttr);
    }
    if (const VariableId head = pattern.node_variable; head != kNoVariable) {
      if (words_[head].empty()) words_[head] = {base + frame::kNode};
      occurs(head, frame::kOp);
      occurs(head + words_.size(), frame::kAttr);
    }
    Register run = base + frame::kRuns;
    for (const Pattern& child : pattern.children) {
      if (child.form == Pattern::Form::Run) {
        words_[child.variable] = {base + frame::kNode, run, run + 1};
        run += 2;
        continue;
      }
      const auto k = static_cast<std::uint32_t>(located.child_groups.size());
      const bool is_node = child.form == Pattern::Form::Node;
      located.child_groups.push_back(
          occurs(is_node ? add_site(child, self, k) : child.variable, frame::child(k)));
    }
    atoms_[self] = std::move(located);
    return atoms_[self].class_group;
  }

  bool is_joined(std::uint32_t group) const {
    std::size_t count = 0;
    for (const LocatedAtom& located : atoms_) {
      count += std::ranges::count(located.occurrences, group, &Occurrence::group);
    }
    return count > 1;
  }

  // A class that the pattern compares with no other can be renamed without making a new match.
  egraph::ChangeMask relevant_changes(const LocatedAtom& located, bool sees_ids) const {
    egraph::ChangeMask mask = egraph::kCreated | egraph::kFactsChanged;
    if (sees_ids || located.class_group < words_.size() || is_joined(located.class_group)) {
      mask |= egraph::kMoved;
    }
    for (std::uint32_t k = 0; k < 2; ++k) {
      if (sees_ids || located.atom.run_count > 0 ||
          (k < located.child_groups.size() && is_joined(located.child_groups[k]))) {
        mask |= egraph::kFirstChildChanged << k;
      }
    }
    return mask;
  }

  std::optional<Join> as_lookup(const LocatedAtom& located) const {
    if (!located.atom.is_plain) return std::nullopt;
    Join step{.atom = located.atom, .access = Access::Lookup};
    if (located.attr_group != kNone) step.key[0] = bound_[located.attr_group];
    for (std::size_t k = 0; k < located.child_groups.size(); ++k) {
      step.key[1 + k] = bound_[located.child_groups[k]];
    }
    if (std::ranges::count(step.key, kNone) > 0) return std::nullopt;
    return step;
  }

  /// The way from one pattern of a query to another: through a class that both name.
  std::optional<Join> cross_over(const LocatedAtom& located) const {
    if (const Register own = bound_[located.class_group]; own != kNone) {
      return Join{located.atom, Access::Members, own};
    }
    for (std::uint32_t k = 0; k < located.child_groups.size(); ++k) {
      const Register child = bound_[located.child_groups[k]];
      if (child != kNone) return Join{located.atom, Access::Uses, child, k};
    }
    return std::nullopt;
  }

  /// The way to reach an atom from those that are placed, if it is next to one.
  std::optional<Join> reach(std::uint32_t target, const std::vector<bool>& placed) const {
    const LocatedAtom& located = atoms_[target];
    std::optional<Join> step;
    for (std::uint32_t other = 0; other < atoms_.size(); ++other) {
      if (!placed[other]) continue;
      if (located.parent == other) {
        step = Join{located.atom, Access::Members, bound_[located.class_group]};
      } else if (atoms_[other].parent == target) {
        step = Join{located.atom, Access::Uses, bound_[atoms_[other].class_group],
                    atoms_[other].position};
      }
    }
    if (!step && !query_.others.empty()) step = cross_over(located);
    if (!step) return std::nullopt;
    const std::optional<Join> lookup = as_lookup(located);
    return lookup ? lookup : step;
  }

  /// Higher for a step that is likely to leave fewer partial matches.
  std::size_t promise(const Join& step, const LocatedAtom& located) const {
    if (step.access == Access::Lookup) return kNone;
    const std::size_t known = std::ranges::count_if(
        located.occurrences, [&](Occurrence o) { return bound_[o.group] != kNone; });
    return 2 * known + (step.access == Access::Members ? 1 : 0);
  }

  void bind(Join& step, const LocatedAtom& located) {
    for (const auto [group, place] : located.occurrences) {
      if (bound_[group] == kNone) {
        bound_[group] = place;
        continue;
      }
      const Register offset = place - located.atom.base;
      const bool holds_already =
          (step.access == Access::Members && offset == frame::kOwner) ||
          (step.access == Access::Uses && offset == frame::child(step.child)) ||
          (step.access == Access::Lookup && offset != frame::kOwner);
      if (!holds_already) step.equalities.push_back({place, bound_[group]});
    }
    if (step.access == Access::Members) index_.need_members(located.atom.selector);
    if (step.access == Access::Uses) index_.need_uses(located.atom.selector);
  }

  /// Asks, as soon as an atom is bound, whether its neighbours can be.
  void look_ahead(Join& step, std::uint32_t self, const std::vector<bool>& placed) const {
    const LocatedAtom& located = atoms_[self];
    for (std::uint32_t other = 0; other < atoms_.size(); ++other) {
      if (placed[other]) continue;
      const Atom& atom = atoms_[other].atom;
      if (atoms_[other].parent == self && atoms_[other].position < 2) {
        step.needs.of[1 + atoms_[other].position] = has_member(atom.selector);
      } else if (located.parent == other) {
        step.needs.of[0] = has_use(atom.selector, located.position);
        if (atom.run_count > 0) step.needs.of[0] |= has_use(atom.selector, 1);
      }
    }
  }

  JoinOrder plan_from(std::uint32_t start) {
    bound_.assign(group_count_, kNone);
    std::vector<bool> placed(atoms_.size());
    JoinOrder plan;
    std::optional<Join> best = Join{atoms_[start].atom};
    for (std::uint32_t next = start; best;) {
      if (next < start) best->excluded = best->atom.relevant;
      bind(*best, atoms_[next]);
      look_ahead(*best, next, placed);
      plan.push_back(*std::exchange(best, std::nullopt));
      placed[next] = true;
      for (std::uint32_t other = 0; other < atoms_.size(); ++other) {
        std::optional<Join> step = placed[other] ? std::nullopt : reach(other, placed);
        if (step && (!best || promise(*step, atoms_[other]) > promise(*best, atoms_[next]))) {
          best = std::move(step);
          next = other;
        }
      }
    }
    return plan;
  }

  JoinOrder plan_from_root(const Atom& changed) const {
    JoinOrder plan = program_.plans[0];
    for (Join& step : plan) {
      // Frames are in preorder.
      if (step.atom.base < changed.base) step.excluded = step.atom.relevant;
      if (step.atom.base == changed.base) step.required = step.atom.relevant;
    }
    return plan;
  }

  const Query& query_;
  Demand demand_;
  MatchIndex& index_;
  Program program_;
  std::vector<LocatedAtom> atoms_;
  /// For each variable, the registers that go into a row.
  std::vector<std::vector<Register>> words_;
  std::uint32_t group_count_;
  /// For each group, the register that first holds it in the plan being made.
  std::vector<Register> bound_;
};

}  // namespace

Program compile(const Query& query, bool sees_ids, MatchIndex& index, Demand demand) {
  return Compiler(query, index, demand).compile(sees_ids);
}

std::uint32_t column_of(const Query& query, VariableId variable) {
  std::uint32_t column = 1;
  for (VariableId id = 0; id < variable; ++id) column += query.variables[id].is_run ? 3 : 1;
  return column;
}

void unpack(const std::uint32_t* row, Match& match) {
  match.root = ClassId{*row++};
  VariableId id = 0;
  for (const Variable& variable : match.query->variables) {
    const std::uint32_t word = *row++;
    if (variable.is_run) {
      match.values[id] = NodeId{word};
      match.runs[id] = {NodeId{word}, row[0], row[1]};
      row += 2;
    } else if (variable.type.kind == Kind::Class) {
      match.values[id] = ClassId{word};
    } else {
      match.values[id] = variable.type.kind == Kind::Node ? Value(NodeId{word}) : AttrId{word};
    }
    ++id;
  }
}

}  // namespace untwist::rewrite

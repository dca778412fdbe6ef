#include "engine/extract/orbits.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace untwist::extract {
namespace {

constexpr std::uint32_t kMaxOptions = 600;
constexpr std::uint32_t kMaxTries = 8 * kMaxOptions;
/// The uses that there may be: this many, and so many more for each node and each child.
constexpr std::size_t kBaseUses = 1 << 21;
constexpr std::size_t kUsesPerItem = 16;

class Builder {
 public:
  Builder(const Problem& problem, Ids incumbent) : problem_(problem), incumbent_(incumbent) {}

  std::optional<Orbits> build() && {
    find_orbits();
    const Lists members = sort_nodes();
    if (!number_vertices(members)) return std::nullopt;
    reserve(members);
    last_pin_.assign(result_.orbits.size(), kNone);
    for (std::uint32_t op = 0; op < members.size(); ++op) {
      if (const Ids nodes = with_bits(members[op]); !nodes.empty() && !add_op(nodes)) {
        return std::nullopt;
      }
    }
    result_.pins_of = Lists(result_.orbits.size(), [&](auto add) {
      for (std::uint32_t id = 0; id < result_.pins.size(); ++id) add(result_.pins[id].orbit, id);
    });
    find_needed_ops();
    return std::move(result_);
  }

 private:
  std::uint32_t only_child(const Problem::Node& node) const {
    return problem_.child_pool[node.first_child];
  }

  /// Growing would copy the largest arrays. This is enough unless an op's nodes differ in shape.
  void reserve(const Lists& members) {
    std::size_t options = 1, pins = 0, uses = 0;
    for (std::uint32_t op = 0; op < members.size(); ++op) {
      if (members[op].empty()) continue;
      const std::size_t own_pins = 1 + problem_.nodes[members[op][0]].child_count;
      options += members[op].size() + 1;
      pins += own_pins;
      uses += own_pins * (members[op].size() + 1);
    }
    result_.ops.reserve(members.size());
    result_.option_starts.reserve(options);
    result_.option_nodes.reserve(options);
    result_.pins.reserve(pins);
    result_.uses.reserve(std::min(uses + uses / 4, max_uses_));
  }

  void find_orbits() {
    Partition partition(problem_.class_count);
    group_sizes_.resize(problem_.capacities.size());
    for (const Problem::Node& node : problem_.nodes) {
      if (node.group != kNone) {
        ++group_sizes_[node.group];
      } else if (node.child_count == 1) {
        partition.join(node.eclass, only_child(node));
      }
    }
    result_.orbits.resize(std::move(partition).number(result_.orbit_of));
  }

  /// Some grouped nodes count too, and their capacity is then ignored: leaves that all fit, and
  /// nodes that stay within an orbit. As ops, those could give the orbit a value out of nothing.
  bool is_conversion(const Problem::Node& node) const {
    if (node.child_count > 1) return false;
    if (node.group == kNone) return true;
    if (node.child_count == 0) return group_sizes_[node.group] <= problem_.capacities[node.group];
    return result_.orbit_of[only_child(node)] == result_.orbit_of[node.eclass];
  }

  /// Lists each orbit's conversions, and returns each op's nodes.
  Lists sort_nodes() {
    std::vector<std::uint32_t> orbit_of(problem_.nodes.size(), kNone), op_of = orbit_of;
    auto op_count = static_cast<std::uint32_t>(problem_.capacities.size());
    for (std::uint32_t id = 0; id < problem_.nodes.size(); ++id) {
      const Problem::Node& node = problem_.nodes[id];
      const Ids children = problem_.children(node);
      if (std::ranges::find(children, node.eclass) != children.end()) continue;
      if (is_conversion(node)) {
        orbit_of[id] = result_.orbit_of[node.eclass];
        if (node.child_count == 0) result_.orbits[orbit_of[id]].always.given = 1;
      } else {
        op_of[id] = node.group == kNone ? op_count++ : node.group;
      }
    }
    result_.conversions = Lists::invert(result_.orbits.size(), orbit_of);
    return Lists::invert(op_count, op_of);
  }

  bool is_incumbent(std::uint32_t id) const {
    return !incumbent_.empty() && incumbent_[problem_.nodes[id].eclass] == id;
  }

  bool has_bit(std::uint32_t eclass) const {
    return result_.vertex_of[eclass] < std::numeric_limits<Mask>::digits;
  }

  /// Numbers first the classes that most need a bit in a Mask. False if a root has none.
  bool number_vertices(const Lists& members) {
    result_.vertex_of.assign(problem_.class_count, 0);
    const auto number = [&](std::uint32_t eclass) {
      std::uint32_t& vertex = result_.vertex_of[eclass];
      if (vertex == 0) vertex = result_.orbits[result_.orbit_of[eclass]].vertex_count++;
      all_have_bits_ = all_have_bits_ && has_bit(eclass);
    };
    for (const std::uint32_t root : problem_.roots) {
      number(root);
      if (!has_bit(root)) return false;
      result_.orbits[result_.orbit_of[root]].always.wanted |= bit(root);
    }
    for (const bool urgent : {true, false}) {
      for (std::uint32_t op = 0; op < members.size(); ++op) {
        for (const std::uint32_t id : members[op]) {
          if ((members[op].size() == 1 || is_incumbent(id)) != urgent) continue;
          number(problem_.nodes[id].eclass);
          std::ranges::for_each(problem_.children(problem_.nodes[id]), number);
        }
      }
    }
    result_.complete = all_have_bits_;
    for (std::uint32_t eclass = 0; eclass < problem_.class_count; ++eclass) number(eclass);
    return true;
  }

  Ids with_bits(Ids nodes) {
    if (all_have_bits_) return nodes;
    usable_.clear();
    for (const std::uint32_t id : nodes) {
      const Problem::Node& node = problem_.nodes[id];
      const auto fits = [&](std::uint32_t eclass) { return has_bit(eclass); };
      if (fits(node.eclass) && std::ranges::all_of(problem_.children(node), fits)) {
        usable_.push_back(id);
      }
    }
    return usable_;
  }

  Mask bit(std::uint32_t eclass) const { return Mask{1} << result_.vertex_of[eclass]; }

  void add_option(Ids nodes) {
    for (const std::uint32_t id : nodes) result_.option_nodes.push_back(id);
    result_.option_starts.push_back(static_cast<std::uint32_t>(result_.option_nodes.size()));
  }

  std::uint32_t options_so_far() const {
    return static_cast<std::uint32_t>(result_.option_starts.size() - 1);
  }

  std::size_t count_classes(Ids nodes) {
    classes_.clear();
    for (const std::uint32_t id : nodes) classes_.push_back(problem_.nodes[id].eclass);
    std::ranges::sort(classes_);
    return classes_.size() - std::ranges::unique(classes_).size();
  }

  /// Adds each set of `size` nodes from different classes, but the incumbent's, or as many as fit
  /// before `end`. False if some did not.
  bool add_subsets(Ids nodes, std::uint32_t size, std::uint32_t end) {
    picks_.resize(size);
    subset_.resize(size);
    std::iota(picks_.begin(), picks_.end(), 0U);
    for (std::uint32_t tries = 0;; ++tries) {
      for (std::uint32_t k = 0; k < size; ++k) subset_[k] = nodes[picks_[k]];
      if (size > 1 && (options_so_far() >= end || tries == kMaxTries)) return false;
      if (subset_ != current_ && (size == 1 || count_classes(subset_) == size)) add_option(subset_);
      std::uint32_t k = size;
      while (k > 0 && picks_[k - 1] == nodes.size() - size + k - 1) --k;
      if (k == 0) return true;
      std::iota(picks_.begin() + k - 1, picks_.end(), picks_[k - 1] + 1);
    }
  }

  /// False if there are now too many uses.
  bool add_op(Ids nodes) {
    const std::uint32_t group = problem_.nodes[nodes[0]].group;
    const std::size_t capacity = group == kNone ? 1 : problem_.capacities[group];
    const std::uint32_t first = options_so_far();
    current_.clear();
    for (const std::uint32_t id : nodes) {
      if (is_incumbent(id)) current_.push_back(id);
    }
    if (!current_.empty()) add_option(current_);
    const std::size_t most = capacity <= 1 ? capacity : std::min(capacity, count_classes(nodes));
    for (std::uint32_t size = 1; size <= most; ++size) {
      if (add_subsets(nodes, size, first + kMaxOptions)) continue;
      result_.complete = false;
      break;
    }
    add_option({});
    const auto first_pin = static_cast<std::uint32_t>(result_.pins.size());
    result_.ops.push_back({first, options_so_far() - first, first_pin, first_pin});
    const Orbits::Op& op = result_.ops.back();
    for (std::uint32_t option = 0; option < op.option_count; ++option) {
      for (const std::uint32_t id : result_.nodes_of(op, option)) {
        const Problem::Node& node = problem_.nodes[id];
        use(node.eclass, option).given |= bit(node.eclass);
        for (const std::uint32_t child : problem_.children(node)) {
          if (result_.uses.size() > max_uses_) return false;
          use(child, option).wanted |= bit(child);
        }
        if (result_.uses.size() > max_uses_) return false;
      }
    }
    return true;
  }

  /// How an option of the newest op uses the orbit of a class.
  Use& use(std::uint32_t eclass, std::uint32_t option) {
    Orbits::Op& op = result_.ops.back();
    const std::uint32_t orbit = result_.orbit_of[eclass];
    std::uint32_t& pin = last_pin_[orbit];
    if (pin == kNone || pin < op.first_pin) {
      pin = op.end_pin++;
      const auto id = static_cast<std::uint32_t>(result_.ops.size() - 1);
      result_.pins.push_back({id, orbit, result_.uses.size()});
      result_.uses.resize(result_.uses.size() + op.option_count);
    }
    return result_.uses[result_.pins[pin].first_use + option];
  }

  /// The one op that gives to an orbit, if nothing else does.
  std::uint32_t only_giver(std::uint32_t orbit) const {
    if (result_.orbits[orbit].always.given != 0) return kNone;
    std::uint32_t giver = kNone;
    for (const std::uint32_t id : result_.pins_of[orbit]) {
      const auto uses = result_.uses_of(result_.pins[id]);
      if (std::ranges::none_of(uses, &Use::given)) continue;
      if (giver != kNone) return kNone;
      giver = result_.pins[id].op;
    }
    return giver;
  }

  /// Takes the empty option from the ops that the roots cannot do without.
  void find_needed_ops() {
    std::vector<std::uint8_t> orbit_needed(result_.orbits.size()), op_needed(result_.ops.size());
    std::vector<std::uint32_t> stack;
    const auto need = [&](std::uint32_t orbit) {
      if (std::exchange(orbit_needed[orbit], 1) == 0) stack.push_back(orbit);
    };
    for (const std::uint32_t root : problem_.roots) need(result_.orbit_of[root]);
    while (!stack.empty()) {
      const std::uint32_t giver = only_giver(stack.back());
      stack.pop_back();
      if (giver == kNone || std::exchange(op_needed[giver], 1) != 0) continue;
      Orbits::Op& op = result_.ops[giver];
      --op.option_count;
      for (std::uint32_t id = op.first_pin; id < op.end_pin; ++id) {
        const Orbits::Pin& pin = result_.pins[id];
        if (std::ranges::all_of(result_.uses_of(pin), &Use::wanted)) need(pin.orbit);
      }
    }
  }

  const Problem& problem_;
  Ids incumbent_;
  std::size_t max_uses_ =
      kBaseUses + kUsesPerItem * (problem_.nodes.size() + problem_.child_pool.size());
  Orbits result_;
  std::vector<std::uint32_t> group_sizes_, last_pin_, usable_, current_, picks_, subset_, classes_;
  bool all_have_bits_ = true;
};

}  // namespace

std::optional<Orbits> Orbits::of(const Problem& problem, Ids incumbent) {
  return Builder(problem, incumbent).build();
}

}  // namespace untwist::extract

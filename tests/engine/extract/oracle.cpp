#include "tests/engine/extract/oracle.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace untwist::extract::generated {
namespace {

Cost plus(Cost a, const Cost& b) {
  for (std::size_t k = 0; k < a.size(); ++k) a[k] += b[k];
  return a;
}

struct BruteForce {
  const Problem& problem;
  std::vector<std::uint32_t> choices = std::vector<std::uint32_t>(problem.class_count, kNone);
  std::vector<std::uint32_t> room = problem.capacities;
  std::vector<std::uint32_t> wanted = problem.roots;
  std::optional<Cost> best;

  void visit(std::size_t next, const Cost& cost) {
    if (best && !(cost < *best)) return;
    while (next < wanted.size() && choices[wanted[next]] != kNone) ++next;
    if (next == wanted.size()) {
      if (cost_if_valid(problem, choices)) best = cost;
      return;
    }
    const std::uint32_t eclass = wanted[next];
    for (std::uint32_t id = 0; id < problem.nodes.size(); ++id) {
      const Problem::Node& node = problem.nodes[id];
      if (node.eclass != eclass || (node.group != kNone && room[node.group] == 0)) continue;
      if (node.group != kNone) --room[node.group];
      choices[eclass] = id;
      for (const std::uint32_t child : problem.children(node)) wanted.push_back(child);
      visit(next + 1, plus(cost, node.cost));
      wanted.resize(wanted.size() - node.child_count);
      choices[eclass] = kNone;
      if (node.group != kNone) ++room[node.group];
    }
  }
};

/// Sets of classes that reach each other, each before those that it reads.
std::vector<std::set<std::uint32_t>> layers_of(const Problem& problem) {
  std::vector<std::set<std::uint32_t>> reads(problem.class_count);
  for (const Problem::Node& node : problem.nodes) {
    for (const std::uint32_t child : problem.children(node)) reads[node.eclass].insert(child);
  }
  // Two classes are in one layer if they reach the same classes. A reader reaches more.
  std::map<std::pair<std::ptrdiff_t, std::vector<bool>>, std::set<std::uint32_t>> by_reach;
  for (std::uint32_t eclass = 0; eclass < problem.class_count; ++eclass) {
    std::vector<bool> reached(problem.class_count);
    reached[eclass] = true;
    std::vector<std::uint32_t> queue{eclass};
    for (std::size_t k = 0; k < queue.size(); ++k) {
      for (const std::uint32_t child : reads[queue[k]]) {
        if (!reached[child]) queue.push_back(child);
        reached[child] = true;
      }
    }
    by_reach[{-std::ssize(queue), reached}].insert(eclass);
  }
  std::vector<std::set<std::uint32_t>> layers;
  for (auto& [reach, layer] : by_reach) layers.push_back(std::move(layer));
  return layers;
}

/// Tries every choice in one layer after another. Of the partial choices that leave the same to do,
/// only the cheapest goes on.
class LayeredSearch {
 public:
  LayeredSearch(const Problem& problem, const Cost& ceiling, std::int64_t visits)
      : problem_(problem), ceiling_(ceiling), visits_left_(visits), nodes_of_(problem.class_count) {
    for (const Problem::Node& node : problem.nodes) nodes_of_[node.eclass].push_back(&node);
  }

  Exhausted run() {
    std::vector<std::uint32_t> members(problem_.capacities.size());
    for (const Problem::Node& node : problem_.nodes) {
      if (node.group != kNone) ++members[node.group];
    }
    Remainder start{std::vector<std::uint32_t>(problem_.class_count), problem_.capacities};
    for (const std::uint32_t root : problem_.roots) start.wanted[root] = 1;
    next_[start] = {};
    for (const std::set<std::uint32_t>& layer : layers_of(problem_)) {
      layer_ = &layer;
      for (const std::uint32_t eclass : layer) {
        for (const Problem::Node* node : nodes_of_[eclass]) {
          if (node->group != kNone && --members[node->group] == 0) finished_.push_back(node->group);
        }
      }
      for (const auto& [remainder, cost] : std::exchange(next_, {})) {
        at_ = remainder;
        visit(cost);
      }
      if (visits_left_ < 0) return {};
      finished_.clear();
    }
    return {true, next_.empty() ? std::nullopt : std::optional(next_.begin()->second)};
  }

 private:
  struct Remainder {
    /// By class and by group.
    std::vector<std::uint32_t> wanted, room;
    auto operator<=>(const Remainder&) const = default;
  };

  bool reaches(const Problem::Node& node, std::uint32_t eclass) const {
    return std::ranges::any_of(problem_.children(node), [&](std::uint32_t child) {
      return child == eclass || (chosen_[child] != nullptr && reaches(*chosen_[child], eclass));
    });
  }

  void finish_layer(const Cost& cost) {
    Remainder left = at_;
    for (const std::uint32_t eclass : *layer_) left.wanted[eclass] = 0;
    for (const std::uint32_t group : finished_) left.room[group] = 0;
    for (std::uint32_t& readers : left.wanted) readers = std::min(readers, 1U);
    Cost& best = next_.try_emplace(std::move(left), cost).first->second;
    best = std::min(best, cost);
  }

  void visit(const Cost& cost) {
    if (ceiling_ < cost || --visits_left_ < 0) return;
    const auto open = std::ranges::find_if(
        *layer_, [&](std::uint32_t id) { return at_.wanted[id] > 0 && chosen_[id] == nullptr; });
    if (open == layer_->end()) return finish_layer(cost);
    for (const Problem::Node* node : nodes_of_[*open]) {
      if ((node->group != kNone && at_.room[node->group] == 0) || reaches(*node, *open)) continue;
      if (node->group != kNone) --at_.room[node->group];
      chosen_[*open] = node;
      for (const std::uint32_t child : problem_.children(*node)) ++at_.wanted[child];
      visit(plus(cost, node->cost));
      for (const std::uint32_t child : problem_.children(*node)) --at_.wanted[child];
      chosen_[*open] = nullptr;
      if (node->group != kNone) ++at_.room[node->group];
    }
  }

  const Problem& problem_;
  Cost ceiling_;
  std::int64_t visits_left_;
  std::vector<std::vector<const Problem::Node*>> nodes_of_;
  std::vector<const Problem::Node*> chosen_{problem_.class_count, nullptr};
  std::map<Remainder, Cost> next_;
  const std::set<std::uint32_t>* layer_ = nullptr;
  /// The groups whose last nodes are in this layer.
  std::vector<std::uint32_t> finished_;
  Remainder at_;
};

}  // namespace

std::optional<Cost> cost_if_valid(const Problem& problem,
                                  const std::vector<std::uint32_t>& choices) {
  if (choices.size() != problem.class_count) return std::nullopt;
  std::vector<std::uint32_t> readers(problem.class_count), room = problem.capacities;
  for (const std::uint32_t root : problem.roots) ++readers[root];
  for (const std::uint32_t id : choices) {
    if (id == kNone) continue;
    for (const std::uint32_t child : problem.children(problem.nodes.at(id))) ++readers[child];
  }
  // Peel off classes that have no reader left. One on a cycle, or not needed, is never reached.
  Cost cost{};
  std::ptrdiff_t peeled = 0;
  for (std::vector<std::uint32_t> released = problem.roots; !released.empty();) {
    const std::uint32_t eclass = released.back();
    released.pop_back();
    if (--readers[eclass] > 0) continue;
    if (choices[eclass] == kNone) return std::nullopt;
    const Problem::Node& node = problem.nodes[choices[eclass]];
    if (node.eclass != eclass || (node.group != kNone && room[node.group]-- == 0)) {
      return std::nullopt;
    }
    cost = plus(cost, node.cost);
    ++peeled;
    for (const std::uint32_t child : problem.children(node)) released.push_back(child);
  }
  if (peeled != std::ssize(choices) - std::ranges::count(choices, kNone)) return std::nullopt;
  return cost;
}

std::optional<Cost> brute_force(const Problem& problem) {
  BruteForce search{problem};
  search.visit(0, {});
  return search.best;
}

Exhausted brute_force_by_layers(const Problem& problem, const Cost& ceiling, std::int64_t visits) {
  return LayeredSearch(problem, ceiling, visits).run();
}

}  // namespace untwist::extract::generated

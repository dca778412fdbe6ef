// Each op with a choice is a variable of a cost network, and each orbit is a factor that holds its
// Steiner cost. An orbit with many readers gets a variable of its own instead, the set of forms
// that it stocks, so that each reader meets only that variable.
//
// The network does not see cycles through ops, or the capacities of conversions. That makes it a
// relaxation: its optimum is a lower bound, and is the true optimum whenever it turns out to be
// valid.
#include "engine/extract/orbit_solver.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/extract/network.hpp"
#include "engine/extract/orbits.hpp"

namespace untwist::extract {
namespace {

/// No orbit's table is larger.
constexpr std::uint64_t kMaxTable = 1 << 16;
/// Tables this small, or as small as the orbit's graph, count as linear work. Larger ones are paid
/// for from the budget, and are given up when it runs out or when together they are too large.
constexpr std::uint64_t kFreeTable = 256;
constexpr std::uint64_t kMaxPaidEntries = 1 << 22;
constexpr std::uint64_t kStepsPerPaidEntry = 32;
/// What counts as linear for the whole problem: a base, and so much for each node and each child.
/// Further steps come from the budget. With more entries, the method is given up.
constexpr std::uint64_t kBaseSteps = 1 << 22;
constexpr std::uint64_t kStepsPerItem = 512;
constexpr std::uint64_t kBaseEntries = kMaxPaidEntries + (1 << 20);
constexpr std::uint64_t kEntriesPerItem = 16;
/// An orbit whose table is this small needs no stock.
constexpr std::uint64_t kSmallTable = 32;
constexpr std::uint64_t kMaxPair = 1 << 12;
constexpr std::size_t kMaxStocks = 256;
/// How many stocks are tried when there are too many to try them all.
constexpr std::size_t kFewStocks = 48;

/// Which way to err where an orbit is too large to price exactly.
enum class Bias { kOver, kUnder };

class Solver {
 public:
  Solver(const Problem& problem, Ids incumbent, const Orbits& model, Budget& budget)
      : problem_(problem), incumbent_(incumbent), model_(model), budget_(budget), steiner_(budget) {
    graphs_.reserve(model.orbits.size());
    std::vector<Steiner::Edge> edges;
    for (std::uint32_t orbit = 0; orbit < model.orbits.size(); ++orbit) {
      edges.clear();
      for (const std::uint32_t id : model.conversions[orbit]) {
        const Problem::Node& node = problem.nodes[id];
        const std::uint32_t from =
            node.child_count == 0 ? 0 : model.vertex_of[problem.children(node)[0]];
        edges.push_back({from, model.vertex_of[node.eclass], node.cost});
      }
      graphs_.push_back(steiner_.add_graph(model.orbits[orbit].vertex_count, edges));
    }
  }

  Solution run() {
    Solution best;
    for (const Bias bias : {Bias::kOver, Bias::kUnder}) {
      if (!build_network(bias)) break;
      const Assignment assignment = minimize(std::move(network_), budget_);
      Solution found = evaluate(problem_, choices(assignment.values));
      const bool feasible = found.feasible;
      keep_cheaper(best, std::move(found));
      if (!model_.complete) break;
      if (!exact_ && bias == Bias::kOver) continue;
      best.lower_bound = assignment.lower_bound;
      best.optimal = exact_ && assignment.optimal && feasible;
      break;
    }
    return best;
  }

 private:
  /// A variable, and how each of its values uses the orbit at hand.
  struct Term {
    std::uint32_t variable;
    std::span<const Use> uses;
  };

  struct KeyHash {
    std::size_t operator()(const std::vector<Use>& key) const {
      return XXH3_64bits(key.data(), key.size() * sizeof(Use));
    }
  };

  bool build_network(Bias bias) {
    bias_ = bias;
    network_ = {};
    tables_.clear();
    paid_entries_ = 0;
    const std::uint64_t items = problem_.nodes.size() + problem_.child_pool.size();
    budget_.allow(kBaseSteps + kStepsPerItem * items);
    max_entries_ = kBaseEntries + kEntriesPerItem * items;
    network_.factors.reserve(2 * model_.ops.size() + model_.pins.size() + 1);
    variable_of_.assign(model_.ops.size(), kNone);
    Cost constant{};
    for (std::uint32_t id = 0; id < model_.ops.size(); ++id) {
      const Orbits::Op& op = model_.ops[id];
      if (op.option_count == 1) {
        constant += option_cost(op, 0);
        continue;
      }
      variable_of_[id] = add_op(op);
    }
    for (std::uint32_t orbit = 0; orbit < model_.orbits.size(); ++orbit) {
      graph_ = graphs_[orbit];
      const Use fixed = gather_terms(orbit);
      free_size_ = std::max<std::uint64_t>(kFreeTable, 2 * model_.conversions[orbit].size());
      if (givers_.empty() && readers_.empty()) {
        constant += price(fixed);
      } else if (model_.conversions[orbit].empty() && has_small_pairs()) {
        add_pairs(fixed);
      } else if (!add_orbit(fixed)) {
        return false;
      }
      if (given_up_) return false;
    }
    network_.add_factor({})[0] = constant;
    return true;
  }

  std::uint32_t add_op(const Orbits::Op& op) {
    const std::uint32_t variable = network_.add_variable(op.option_count);
    std::uint32_t option = 0;
    for (Cost& cost : network_.add_factor({&variable, 1})) cost = option_cost(op, option++);
    return variable;
  }

  Cost option_cost(const Orbits::Op& op, std::uint32_t option) const {
    Cost sum{};
    for (const std::uint32_t id : model_.nodes_of(op, option)) sum += problem_.nodes[id].cost;
    return sum;
  }

  /// Fills givers_ and readers_ with the ops whose option matters, and returns what the rest use.
  Use gather_terms(std::uint32_t orbit) {
    Use fixed = model_.orbits[orbit].always;
    givers_.clear();
    readers_.clear();
    for (const std::uint32_t id : model_.pins_of[orbit]) {
      const Orbits::Pin& pin = model_.pins[id];
      const auto uses = model_.uses_of(pin);
      if (std::ranges::all_of(uses, [&](const Use& use) { return use == uses[0]; })) {
        fixed |= uses[0];
      } else {
        const bool gives = std::ranges::any_of(uses, &Use::given);
        (gives ? givers_ : readers_).push_back({variable_of_[pin.op], uses});
      }
    }
    return fixed;
  }

  Cost price(const Use& use) {
    if ((use.wanted & ~use.given) == 0) return {};
    const Steiner::Bounds bounds = steiner_.cost(graph_, use.given, use.wanted);
    if (cheaper(bounds.lower, bounds.upper)) exact_ = false;
    return bias_ == Bias::kOver ? bounds.upper : bounds.lower;
  }

  /// The size of a table over `terms`, or something more than kMaxTable.
  static std::uint64_t table_size(std::span<const Term> terms) {
    std::uint64_t size = 1;
    for (const Term& term : terms) size = std::min(size * term.uses.size(), kMaxTable + 1);
    return size;
  }

  bool add_orbit(const Use& fixed) {
    const std::uint64_t giver_size = table_size(givers_);
    if (giver_size > kMaxTable) return false;
    const std::uint64_t direct_size = giver_size * table_size(readers_);
    if (direct_size <= kSmallTable || readers_.empty()) return add_directly(fixed, direct_size);
    const bool can_pay = paid_entries_ < kMaxPaidEntries && budget_.spend(0);
    const std::uint64_t max_size = std::max(giver_size, can_pay ? kMaxTable : free_size_);
    std::uint64_t most_stocks = std::min(kMaxStocks, max_size / giver_size);
    const bool fits_directly = direct_size <= max_size;
    if (fits_directly) {
      // Past this many, the tables of a stock are together no smaller than the one.
      std::uint64_t size_per_stock = giver_size;
      for (const Term& reader : readers_) size_per_stock += reader.uses.size();
      most_stocks = std::min(most_stocks, (direct_size - 1) / size_per_stock);
    }
    const bool all_stocks = list_stocks(fixed.wanted, most_stocks);
    if (fits_directly && !all_stocks) return add_directly(fixed, direct_size);
    if (!all_stocks) {
      exact_ = false;
      if (bias_ == Bias::kUnder)
        return add_directly(fixed, std::min(max_size, giver_size * kFewStocks));
      stocks_.resize(std::min(stocks_.size(), kFewStocks));
    }
    add_with_stock(fixed);
    return true;
  }

  bool has_small_pairs() const {
    if (givers_.size() != 1 || readers_.empty()) return false;
    return std::ranges::all_of(readers_, [&](const Term& reader) {
      return reader.uses.size() * givers_[0].uses.size() <= kMaxPair;
    });
  }

  /// An orbit with no conversions, such as the results of a Split in one order, is either free or
  /// impossible. Its readers then share nothing, and each need only agree with the giver.
  void add_pairs(const Use& fixed) {
    for (const Term& reader : readers_) {
      const Term pair[] = {reader, givers_[0]};
      add_table(fixed, pair);
    }
  }

  /// One table over the givers and as many readers as fit.
  bool add_directly(const Use& fixed, std::uint64_t max_size) {
    std::uint64_t size = table_size(givers_);
    for (const Term& reader : readers_) {
      if (size * reader.uses.size() > max_size) continue;
      size *= reader.uses.size();
      givers_.push_back(reader);
    }
    add_table(fixed, givers_);
    return true;
  }

  /// Lists the unions of what the readers may want, fewest first. False if there are too many.
  bool list_stocks(Mask fixed, std::size_t limit) {
    stocks_.clear();
    const auto add = [&](Mask wanted) {
      if (std::ranges::find(stocks_, wanted, &Use::wanted) != stocks_.end()) return true;
      if (stocks_.size() == limit) return false;
      stocks_.push_back({0, wanted});
      return true;
    };
    for (const Term& reader : readers_) {
      for (const Use& use : reader.uses) {
        if (!add(use.wanted | fixed)) return false;
      }
    }
    const std::size_t singles = stocks_.size();
    for (std::size_t k = 1; k < stocks_.size(); ++k) {
      for (std::size_t single = 0; single < std::min(k, singles); ++single) {
        if (!add(stocks_[k].wanted | stocks_[single].wanted)) return false;
      }
    }
    return true;
  }

  /// A reader pays to make what it wants from the stock. That never undercuts the true cost, and is
  /// free if the stock has it all.
  void add_with_stock(const Use& fixed) {
    const std::uint32_t stock = network_.add_variable(static_cast<std::uint32_t>(stocks_.size()));
    givers_.push_back({stock, stocks_});
    add_table(fixed, givers_);
    for (Use& use : stocks_) use = {use.wanted, 0};
    for (const Term& reader : readers_) {
      const Term pair[] = {reader, {stock, stocks_}};
      add_table({fixed.given, 0}, pair);
    }
  }

  void add_table(const Use& fixed, std::span<const Term> terms) {
    if (given_up_) return;
    scope_.clear();
    key_.assign({{graph_, terms.size()}, fixed});
    for (const Term& term : terms) {
      scope_.push_back(term.variable);
      key_.push_back({term.uses.size(), 0});
      key_.insert(key_.end(), term.uses.begin(), term.uses.end());
    }
    const auto [known, fresh] = tables_.try_emplace(key_);
    if (!fresh) return network_.add_factor(scope_, known->second);
    std::uint64_t size = 1;
    for (const Term& term : terms) size *= term.uses.size();
    given_up_ =
        network_.entries() + size > max_entries_ || !budget_.spend_linear(size * terms.size());
    if (given_up_) return;
    const std::span<Cost> table = network_.add_factor(scope_);
    known->second = table;
    if (table.size() > free_size_) {
      paid_entries_ += table.size();
      budget_.spend(kStepsPerPaidEntry * table.size());
    }
    digits_.assign(terms.size(), 0);
    for (Cost& entry : table) {
      Use use = fixed;
      for (std::size_t k = 0; k < terms.size(); ++k) use |= terms[k].uses[digits_[k]];
      entry = price(use);
      for (std::size_t k = 0; k < terms.size() && ++digits_[k] == terms[k].uses.size(); ++k) {
        digits_[k] = 0;
      }
    }
  }

  /// The nodes that the network's values stand for. Some may be missing, if the cost is impossible.
  std::vector<std::uint32_t> choices(Ids values) {
    std::vector<std::uint32_t> chosen(problem_.class_count, kNone);
    const auto option_of = [&](std::uint32_t op) {
      return variable_of_[op] == kNone ? 0 : values[variable_of_[op]];
    };
    for (std::uint32_t op = 0; op < model_.ops.size(); ++op) {
      for (const std::uint32_t id : model_.nodes_of(model_.ops[op], option_of(op))) {
        chosen[problem_.nodes[id].eclass] = id;
      }
    }
    for (std::uint32_t orbit = 0; orbit < model_.orbits.size(); ++orbit) {
      Use use = model_.orbits[orbit].always;
      for (const std::uint32_t id : model_.pins_of[orbit]) {
        use |= model_.uses_of(model_.pins[id])[option_of(model_.pins[id].op)];
      }
      if ((use.wanted & ~use.given) != 0) convert(orbit, use, chosen);
    }
    return chosen;
  }

  void convert(std::uint32_t orbit, const Use& use, std::vector<std::uint32_t>& chosen) {
    const Cost cost = steiner_.cost(graphs_[orbit], use.given, use.wanted).upper;
    if (!possible(cost) || keep_incumbent(orbit, use, cost, chosen)) return;
    for (const std::uint32_t edge : steiner_.connect(graphs_[orbit], use.given, use.wanted)) {
      const std::uint32_t id = model_.conversions[orbit][edge];
      chosen[problem_.nodes[id].eclass] = id;
    }
  }

  /// Chooses the incumbent's conversions, if they make what is wanted and cost at most `best`.
  bool keep_incumbent(std::uint32_t orbit, const Use& use, const Cost& best,
                      std::vector<std::uint32_t>& chosen) {
    if (incumbent_.empty()) return false;
    made_by_.assign(model_.orbits[orbit].vertex_count, kNone);
    for (const std::uint32_t id : model_.conversions[orbit]) {
      const std::uint32_t eclass = problem_.nodes[id].eclass;
      if (incumbent_[eclass] == id) made_by_[model_.vertex_of[eclass]] = id;
    }
    kept_.clear();
    Cost cost{};
    bool whole = true;
    for (Mask rest = use.wanted & ~use.given; rest != 0 && whole; rest &= rest - 1) {
      for (std::uint32_t id = made_by_[std::countr_zero(rest)];;) {
        whole = id != kNone;
        if (!whole || chosen[problem_.nodes[id].eclass] != kNone) break;
        const Problem::Node& node = problem_.nodes[id];
        chosen[node.eclass] = id;
        kept_.push_back(node.eclass);
        cost += node.cost;
        if (node.child_count == 0 || chosen[problem_.children(node)[0]] != kNone) break;
        id = made_by_[model_.vertex_of[problem_.children(node)[0]]];
      }
    }
    if (whole && !cheaper(best, cost)) return true;
    for (const std::uint32_t eclass : kept_) chosen[eclass] = kNone;
    return false;
  }

  const Problem& problem_;
  Ids incumbent_;
  const Orbits& model_;
  Budget& budget_;
  Steiner steiner_;
  /// Each orbit's name in steiner_.
  std::vector<std::uint32_t> graphs_;

  Network network_;
  /// By op. kNone for an op with one option.
  std::vector<std::uint32_t> variable_of_;
  Bias bias_ = Bias::kOver;
  /// False once the bias has mattered.
  bool exact_ = true;
  /// Layers repeat, so tables are shared. A key spells out the graph and the uses.
  boost::unordered_flat_map<std::vector<Use>, std::span<const Cost>, KeyHash> tables_;
  std::uint64_t paid_entries_ = 0, max_entries_ = 0;
  bool given_up_ = false;

  // The orbit at hand.
  std::uint32_t graph_ = 0;
  std::vector<Term> givers_, readers_;
  std::uint64_t free_size_ = 0;
  std::vector<Use> stocks_, key_;
  std::vector<std::uint32_t> scope_, digits_, made_by_, kept_;
};

}  // namespace

Solution solve_by_orbits(const Problem& problem, Ids incumbent, Budget& budget) {
  const std::optional<Orbits> model = Orbits::of(problem, incumbent);
  return model ? Solver(problem, incumbent, *model, budget).run() : Solution{};
}

}  // namespace untwist::extract

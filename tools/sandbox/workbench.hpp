// An e-graph with its rules, of tensors or of the user's own language, and what can be done to it.
#pragma once

#include <csignal>
#include <map>

#include "engine/extract/cheapest.hpp"
#include "engine/rewrite/analyses.hpp"
#include "library/optimizer/check/terms.hpp"
#include "library/optimizer/graph_optimizer.hpp"
#include "tools/sandbox/line.hpp"

namespace untwist::sandbox {

/// Set by Ctrl-C. A run that sees it throws an InputError.
extern volatile std::sig_atomic_t interrupted;

/// One change. The same actions in the same order give the same e-graph, id for id.
struct Action {
  enum class Kind : std::uint8_t {
    declare,  ///< The whole line is a statement of a rule file.
    enable,
    disable,
    run,
    add,      ///< Terms that `extract` will show.
    merge,    ///< Two terms that are equal.
    mention,  ///< Terms that a question needs.
    pattern,  ///< Reading one may add nodes: the twins of its literal permutes.
  };

  Kind kind;
  /// Just after the command's word.
  Line line;
  /// The rule that is declared, or those that are switched.
  std::vector<std::string> rules;
  std::uint64_t iterations = 0;
  /// For a language of the user's: the line, with a term for each %7. An e-graph that records
  /// history numbers its classes in another way.
  std::optional<Line> spelt_out;

  bool has_terms() const {
    return kind == Kind::add || kind == Kind::merge || kind == Kind::mention;
  }
  bool is_question() const { return kind == Kind::mention || kind == Kind::pattern; }
};

/// What an action gave; only the part that belongs to its kind is set.
struct Effect {
  rewrite::RunResult run;
  std::vector<egraph::ClassId> terms;
  /// The same as they were written, if the graph records history.
  std::vector<egraph::TermId> exact_terms;
  rewrite::Query query;
};

/// It owns neither the graph nor the rules.
class Workbench {
 public:
  /// The optimiser must not have run yet.
  Workbench(GraphOptimizer& optimizer, const SearchLimits& limits);
  Workbench(egraph::EGraph& graph, rewrite::Language& language, rewrite::Runner& runner,
            const SearchLimits& limits);

  /// After a throw, the workbench is of no further use.
  Effect apply(const Action& action);

  egraph::EGraph& graph() { return graph_; }
  rewrite::Language& language() { return language_; }
  rewrite::Runner& runner() { return runner_; }
  /// Null for a language of the user's.
  rules::TensorEGraph* tensors() { return tensors_; }
  GraphOptimizer* optimizer() { return optimizer_; }
  TermPrinter& printer() { return printer_; }
  /// Whether the rules have nothing more to add.
  bool is_saturated() const { return saturated_; }
  std::vector<egraph::ClassId>& roots() { return roots_; }

  /// The graph's tensors. The ids may since have been merged.
  const std::map<std::string, egraph::ClassId>& names() const { return names_; }
  /// For the e-graph as it stands: calls a class by its first tensor's name, or else "%7".
  std::function<std::string(egraph::ClassId)> labels() const;
  /// The same, for a class of which a replay tells: its number is of no use if the replay made it.
  std::string describe(egraph::ClassId id);
  /// ": f32[2,3]" for a tensor, and the values of its analyses for another term.
  std::string type_of(egraph::ClassId id) const;
  /// The rest of the line, with a term for each %7.
  Line spelt_out(Line line);

  /// Of a language of the user's. An op that is not in `costs` costs 1.
  void set_costs(std::map<std::string, double> costs) { costs_ = std::move(costs); }
  /// For cheapest(), in place of a number that suits the graph's size.
  void set_steps(std::uint64_t steps) { steps_ = steps; }
  extract::Extraction cheapest(const std::vector<egraph::ClassId>& roots,
                               const std::function<bool(egraph::NodeId)>& is_ruled_out = {}) const;

  /// "12 nodes in 7 classes".
  std::string size() const;
  /// "; rule 'x' made the most nodes", if any rule has made one.
  std::string blame() const;

 private:
  void read_rules(const Source& source);
  void refresh_analyses();
  void read_terms(const Action& action, Effect& effect);
  void merge_terms(const Line& line, const Effect& terms);
  rewrite::RunResult run_rules(std::uint64_t iterations);
  rewrite::Query read_pattern(const Line& line);

  egraph::EGraph& graph_;
  rewrite::Language& language_;
  rewrite::Runner& runner_;
  rules::TensorEGraph* tensors_ = nullptr;
  GraphOptimizer* optimizer_ = nullptr;
  /// Only once the language has any, since rules run faster without.
  std::optional<rewrite::Analyses> analyses_;
  std::map<std::string, double> costs_;
  rewrite::Limits limits_;
  std::optional<std::uint64_t> steps_;
  TermPrinter printer_;
  std::map<std::string, egraph::ClassId> names_;
  /// The same, in the graph's order.
  std::vector<std::pair<std::string, egraph::ClassId>> ordered_names_;
  std::vector<egraph::ClassId> roots_;
  bool saturated_ = false;
};

/// Adds the next term of the line. Besides what a rule file allows, it may have tensors by name,
/// classes as %7, and ops with attributes as Softmax[axis=1].
egraph::ClassId read_term(Workbench& bench, Line& line);

/// "1 node", "2 nodes".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace untwist::sandbox

// A rule runs alone, and also beside the others, which bring about matches that no single graph
// has: composed movements, reordered ops. The rules under test come first, so that they get each
// match before a standard rule has made its two sides one.
#include "tools/check/checker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "library/optimizer/check/shrink.hpp"
#include "library/optimizer/check/trial.hpp"
#include "library/optimizer/graph_optimizer.hpp"
#include "rules/language/domains.hpp"
#include "rules/language/standard.hpp"
#include "tools/check/coverage.hpp"
#include "tools/check/instances.hpp"

namespace untwist::check {
namespace {

/// The graphs that are tried have few axes, so they pass the rank limit of no real target.
constexpr std::string_view kFewAxes = R"(format = 1
name = "few-axes"
extends = "onnx-fewest"
[limits.few]
ops = "*"
max_rank = 2
host = true
)";

/// How hard a case is to read.
std::int64_t intricacy(const Case& given) {
  const Graph& graph = given.model.graph;
  std::int64_t total = 4 * std::ssize(graph.nodes);
  const auto count = [&](const Tensor& data) {
    total += 2 * std::ssize(data.dims) + 3 * std::ranges::count(data.dims, 1);
  };
  for (const TensorPtr& input : given.inputs) count(*input);
  for (const GraphValue& value : graph.values) {
    if (value.constant) count(*value.constant);
  }
  return total;
}

std::string listed(const std::vector<std::string>& items) {
  constexpr std::size_t kShown = 8;
  if (items.size() <= kShown) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.begin(), items.begin() + kShown, ", "),
                     items.size() - kShown);
}

class Checker {
 public:
  explicit Checker(Request request) : request_(std::move(request)) {
    for (const BackendSpec& backend : request_.backends) {
      request_.files.insert(request_.files.begin(), backend.rules.begin(), backend.rules.end());
    }
    files_ = request_.files;
    for (const EmbeddedFile& file : standard_rule_files()) files_.emplace_back(file);
    if (request_.backends.empty()) {
      for (const char* name : {"onnx-fewest", "nhwc", "cadence"}) {
        request_.backends.push_back(BackendSpec::load(name));
      }
      request_.backends.push_back(BackendSpec::parse(Source("few-axes.toml", kFewAxes)));
    }
    read_rules();
  }

  std::vector<Verdict> run() {
    for (const Model& graph : request_.graphs) try_given(graph);
    const std::uint64_t trials = request_.trials;
    for (std::size_t rule = 0; rule < count_; ++rule) {
      // A rule with a narrow condition needs many graphs for each in which it applies.
      // One of the caller's also gets more while any attribute of its ops is untried.
      const auto wants_more = [&](std::uint64_t k) {
        if (verdicts_[rule].graphs < trials) return k < kMissesAllowed * trials;
        return !request_.files.empty() && k < 3 * trials && !coverage_[rule].untried().empty();
      };
      for (std::uint64_t k = 0; !is_refuted(rule) && wants_more(k); ++k) try_instance(rule, k);
    }
    // The standard rules are about any op, so they get more of the graphs that have many.
    const std::uint64_t graphs = request_.files.empty() ? 3 * trials : trials;
    for (std::uint64_t k = 0; k < graphs && any_standing(); ++k) {
      const std::uint64_t seed = request_.seed * graphs + k;
      try_case(random_case(seed), together(backend(seed)));
    }
    for (std::size_t rule = 0; rule < count_; ++rule) conclude(rule);
    return std::move(verdicts_);
  }

 private:
  static constexpr std::uint64_t kMissesAllowed = 20;

  /// Parses the rules for an empty graph that imports every domain at its newest.
  void read_rules() {
    options_.ops = request_.ops;
    job_.emplace(request_.backends.back(), options_, empty_.symbols);
    job_->rule_files.clear();
    empty_.opsets = rules::newest_opsets(job_->table);
    reference_.emplace(*job_, empty_.graph, empty_.opsets);
    rewrite::Language& language = reference_->tensors().language();
    for (std::size_t k = 0; k < files_.size(); ++k) {
      std::ranges::move(parse_rules(language, files_[k]), std::back_inserter(rules_));
      if (language.allows_any_leaf()) {
        throw InputError(files_[k].name() +
                         ": it declares a language of its own, and only tensors have values to "
                         "check; a tensor op is declared with --ops");
      }
      if (k < request_.files.size() || request_.files.empty()) count_ = rules_.size();
    }
    for (std::size_t k = 0; k < count_; ++k) {
      const rewrite::Rule& rule = rules_[k];
      verdicts_.push_back({rule.name + (rule.reversed ? " (right to left)" : ""), rule.place});
      coverage_.emplace_back(rule.left, reference_->tensors());
    }
    matched_.resize(count_);
  }

  bool is_refuted(std::size_t rule) const {
    return rule < count_ && verdicts_[rule].status == Status::refuted;
  }
  bool any_standing() const {
    return std::ranges::count(verdicts_, Status::refuted, &Verdict::status) < std::ssize(verdicts_);
  }
  const BackendSpec& backend(std::uint64_t k) const {
    return request_.backends[k % request_.backends.size()];
  }

  Setting alone(std::size_t rule, const BackendSpec& target) const {
    Setting setting{&target, request_.files.empty() ? files_ : request_.files, request_.ops,
                    std::vector<bool>(count_)};
    setting.enabled[rule] = true;
    return setting;
  }
  Setting together(const BackendSpec& target) const {
    Setting setting{&target, files_, request_.ops};
    for (std::size_t k = 0; k < rules_.size(); ++k) setting.enabled.push_back(!is_refuted(k));
    return setting;
  }

  void try_given(const Model& graph) {
    for (std::uint64_t seed = 0; seed <= kDataKinds; ++seed) {
      const Case given = with_inputs(graph, seed);
      for (const BackendSpec& target : request_.backends) {
        for (std::size_t rule = 0; rule < count_; ++rule) {
          if (!is_refuted(rule)) note(given, alone(rule, target));
        }
        note(given, together(target));
      }
    }
  }

  std::optional<Case> instance(std::size_t rule, std::uint64_t k, std::string& obstacle) {
    const std::uint64_t seed = (request_.seed << 32) + k * count_ + rule;
    return instantiate(rules_[rule].left, reference_->tensors(), seed, obstacle);
  }

  void try_instance(std::size_t rule, std::uint64_t k) {
    std::string obstacle;
    const auto made = instance(rule, k, obstacle);
    // Half run on the first backend, and one in four beside the other rules.
    const BackendSpec& target = backend(k % 2 == 0 ? 0 : k / 2 + k / 8);
    if (made) {
      try_case(*made, k / 2 % 4 == 3 ? together(target) : alone(rule, target));
    } else if (verdicts_[rule].reason.empty()) {
      verdicts_[rule].reason = obstacle;
    }
  }

  /// The interpreter accepts some generated graphs that inference refuses.
  void try_case(const Case& given, const Setting& setting) {
    try {
      note(given, setting);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it counts for no rule.
    }
  }

  void note(const Case& given, const Setting& setting) {
    const Outcome outcome = run_trial(given, setting);
    for (std::size_t rule = 0; rule < count_; ++rule) {
      matched_[rule] += outcome.matched[rule];
      verdicts_[rule].matches += outcome.confirmed[rule];
      verdicts_[rule].graphs += outcome.confirmed[rule] > 0 ? 1 : 0;
      if (outcome.matched[rule] > 0 && !outcome.finding) coverage_[rule].note(given.model.graph);
    }
    if (!outcome.finding || outcome.finding->rule >= count_) return;
    if (outcome.finding->refutes) {
      refute(outcome.finding->rule, given, setting);
    } else {
      verdicts_[outcome.finding->rule].reason = outcome.finding->reason;
    }
  }

  void refute(std::size_t rule, Case given, Setting setting) {
    const BackendSpec& plain = request_.backends.front();
    for (const Setting& simpler : {alone(rule, plain), alone(rule, *setting.backend)}) {
      if (!refutes(given, simpler, rule)) continue;
      setting = simpler;
      break;
    }
    // Shrinking keeps ranks, so it starts from the plainest of several counterexamples.
    std::string ignored;
    for (std::uint64_t k = 0; k < 3 * request_.trials; ++k) {
      auto other = instance(rule, k, ignored);
      if (!other || intricacy(*other) >= intricacy(given) ||
          !refutes(*other, alone(rule, plain), rule))
        continue;
      given = std::move(*other);
      setting = alone(rule, plain);
    }
    const Counterexample small = shrink(std::move(given), setting, rule);
    Verdict& verdict = verdicts_[rule];
    verdict.status = Status::refuted;
    verdict.reason = small.finding.reason;
    verdict.counterexample = fmt::format(
        "# {}: rule '{}' is false on this graph{}.\n{}", verdict.place, verdict.rule,
        setting.backend == &plain ? "" : ", lowered for " + setting.backend->name, small.text);
  }

  void conclude(std::size_t rule) {
    Verdict& verdict = verdicts_[rule];
    if (verdict.status == Status::refuted) return;
    if (verdict.matches > 0) {
      verdict.status = Status::passed;
      verdict.reason.clear();
      verdict.untried = coverage_[rule].untried();
    } else if (matched_[rule] == 0) {
      const std::string likely = pattern_hint(rules_[rule].left, reference_->tensors());
      const std::string& why = likely.empty() ? verdict.reason : likely;
      verdict.reason = "it never matched" + (why.empty() ? "" : ": " + why);
    } else if (verdict.reason.empty()) {
      verdict.reason = "it matched, but a clause or an ill-typed right side dropped each match";
    }
  }

  Request request_;
  /// The files under test, and then the standard ones.
  std::vector<Source> files_;
  Options options_;
  Model empty_;
  std::optional<Job> job_;
  /// Holds the language of `rules_`.
  std::optional<GraphOptimizer> reference_;
  std::vector<rewrite::Rule> rules_;
  /// The rules under test are the first `count_`.
  std::size_t count_ = 0;
  std::vector<Verdict> verdicts_;
  std::vector<std::uint64_t> matched_;
  std::vector<Coverage> coverage_;
};

}  // namespace

std::string pattern_hint(const rewrite::Query& query, const rules::TensorEGraph& tensors) {
  for (const rewrite::Pattern* pattern : query.nodes()) {
    const OpRow* row = pattern->op ? tensors.row_of(*pattern->op) : nullptr;
    if (row == nullptr) continue;
    if (row->kind == OpKind::transpose || row->kind == OpKind::view) {
      return fmt::format("each {} is a (permute ?x ?p) here", row->name);
    }
    if (pattern->attribute && (row->axes.is_set() || row->extents.is_set())) {
      return fmt::format("({0} ...) has no attributes; (?f:{0} ...) has any",
                         tensors.language().op(*pattern->op).name);
    }
  }
  return {};
}

std::vector<Verdict> check_rules(Request request) { return Checker(std::move(request)).run(); }

std::string describe(const std::vector<Verdict>& verdicts) {
  std::size_t width = 0;
  for (const Verdict& verdict : verdicts) width = std::max(width, verdict.rule.size());
  std::string text;
  std::string examples;
  for (const Verdict& verdict : verdicts) {
    const bool passed = verdict.status == Status::passed;
    const bool refuted = verdict.status == Status::refuted;
    text +=
        fmt::format("{:9}  {:{}}  {}\n",
                    passed    ? "passed"
                    : refuted ? "FALSE"
                              : "UNCHECKED",
                    verdict.rule, width,
                    passed ? fmt::format("{} matches in {} graphs", verdict.matches, verdict.graphs)
                           : verdict.reason);
    if (!verdict.untried.empty())
      text += fmt::format("{:11}untried: {}\n", "", listed(verdict.untried));
    if (refuted) examples += "\n" + verdict.counterexample;
  }
  const auto count = [&](Status status) {
    return std::ranges::count(verdicts, status, &Verdict::status);
  };
  return fmt::format("{}{}\n{} passed, {} false, {} unchecked\n", text, examples,
                     count(Status::passed), count(Status::refuted), count(Status::unchecked));
}

}  // namespace untwist::check

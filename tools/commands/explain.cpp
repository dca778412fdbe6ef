// untwist explain: the rules that make two terms equal, or that took a transpose away.
#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/model_file.hpp"
#include "engine/rewrite/analyses.hpp"
#include "engine/rewrite/term.hpp"
#include "engine/tensor/graphs.hpp"
#include "tools/commands/optimize_options.hpp"
#include "tools/view/explainer.hpp"
#include "tools/view/labels.hpp"

namespace untwist::cli {
namespace {

using egraph::Rewrite;
using egraph::TermId;

/// A language of one's own may never saturate, and history takes memory.
constexpr std::uint64_t kDefaultTermNodes = 1'000'000;

std::string step_heading(std::size_t number, const Rewrite& step) {
  return fmt::format("{:3}. {}{}\n", number, step.rule.empty() ? "(two spellings)" : step.rule,
                     step.backward && !step.rule.empty() ? ", right to left" : "");
}

int not_equal(std::string_view limit) {
  fmt::print("not shown equal: {}\n", limit.empty()
                                          ? "the rules have nothing more to add"
                                          : fmt::format("reached the limit on {}", limit));
  return kCheckFailed;
}

void print_term_steps(egraph::History& history, const rewrite::Language& language,
                      const egraph::Explanation& why) {
  constexpr std::size_t kLongest = 2000;
  const auto text = [&](TermId term) { return print_term(history, language, term, kLongest); };
  std::size_t number = 0;
  fmt::print("       {}\n", text(why.lemmas[0].start));
  if (const auto steps = flatten(history, why)) {
    for (const egraph::Step& step : *steps) {
      fmt::print("{}     = {}\n", step_heading(++number, step.rewrite), text(step.after));
    }
    return;
  }
  fmt::print("The chain of whole terms is too long. It applies these, wherever they fit:\n");
  for (const Rewrite& step : chain(why)) {
    fmt::print("{}       {}\n     = {}\n", step_heading(++number, step), text(step.before),
               text(step.after));
  }
}

int explain_terms(const Arguments& arguments, const Options& options) {
  if (!options.rules || !arguments.has("--from")) {
    throw UsageError("explain takes a MODEL, or else --rules, --from and --to (see --help)");
  }
  rewrite::Language language;
  rewrite::Runner runner;
  for (const auto* sources : {&*options.rules, &options.extra_rules}) {
    for (const Source& source : *sources) {
      for (rewrite::Rule& rule : parse_rules(language, source)) runner.add_rule(std::move(rule));
    }
  }
  egraph::EGraph graph;
  graph.record_history();
  rewrite::Analyses analyses(language, graph);
  egraph::History& history = *graph.history();
  const TermId from = add_exact_term(graph, language, {"--from", arguments.text("--from")});
  const TermId to = add_exact_term(graph, language, {"--to", arguments.text("--to")});
  graph.rebuild();
  rewrite::Limits limits{
      .nodes = arguments.has("--node-limit") ? options.limits.nodes : kDefaultTermNodes,
      .seconds = options.limits.seconds,
      .memory_bytes = options.limits.memory_bytes};
  for (auto stop = rewrite::Stop::IterationLimit;
       graph.class_of(history.node(from)) != graph.class_of(history.node(to));) {
    if (stop != rewrite::Stop::IterationLimit) {
      return not_equal(stop == rewrite::Stop::Saturated ? "" : name(stop));
    }
    const rewrite::RunResult result = runner.step(graph, {limits, options.threads});
    limits.seconds -= result.seconds;
    stop = result.stop;
  }
  print_term_steps(history, language, explain(graph, from, to).value());
  return kSuccess;
}

/// Answers one question about the main graph of a model.
class ModelQuestion {
 public:
  explicit ModelQuestion(GraphOptimizer& optimizer)
      : graph_(optimizer.graph()), egraph_(optimizer.tensors().graph()), explainer_(optimizer) {
    for (std::size_t k = 0; k < graph_.nodes.size(); ++k) {
      if (is_transpose(graph_.nodes[k])) transposes_.push_back(k);
    }
  }

  std::string list() const {
    std::string text =
        fmt::format("{:>4}  {:10}{:>10}  {:14}{}\n", "#", "fate", "bytes", "perm", "result");
    for (std::size_t k = 0; k < transposes_.size(); ++k) {
      const Node& node = graph_.nodes[transposes_[k]];
      constexpr std::array kFates{"stays", "shared", "reshape", "replaced", "gone"};
      text += fmt::format("{:4}  {:10}{:>10}  {:13} {}\n", k + 1,
                          kFates[static_cast<int>(explainer_.fate(transposes_[k]))],
                          format_bytes(byte_size(graph_.values[node.outputs[0]].type)),
                          list_label(graphs::transpose_order(graph_, node)),
                          value_label(graph_, node.outputs[0]));
    }
    return text;
  }

  std::string transpose(const std::string& which) {
    const std::size_t node = find_transpose(which);
    std::string text = describe(graph_, graph_.nodes[node]);
    switch (explainer_.fate(node)) {
      case Fate::stays: return text + " stays; `untwist optimize --why` names the conflict.\n";
      case Fate::reshape: return text + " moves no element, so it is a reshape.\n";
      case Fate::shared: text += " is gone: another that stays gives the same tensor.\n"; break;
      case Fate::replaced: text += " is replaced: another gives the same tensor.\n"; break;
      case Fate::gone: text += " is gone.\n"; break;
    }
    const std::vector<Claim> claims = explainer_.claims(node);
    if (claims.empty() && explainer_.fate(node) == Fate::gone) text += "No output needs it.\n";
    for (const Claim& claim : claims) {
      const std::string proof = steps(explain(egraph_, claim.from, claim.to).value());
      text += fmt::format("The result computes '{}' in another way{}\n{}",
                          value_label(graph_, claim.value),
                          proof.empty() ? ", by the steps above." : ":", proof);
    }
    return text;
  }

  /// Nothing if the two are not known to be equal.
  std::optional<std::string> equality(const std::string& from, const std::string& to) {
    const auto why = explain(egraph_, find_term(from), find_term(to));
    if (!why) return std::nullopt;
    const std::string proof = steps(*why);
    return fmt::format("'{}' equals '{}'{}\n{}", from, to,
                       proof.empty() ? ": they are the same term." : ":", proof);
  }

 private:
  /// Leaves out what an earlier proof has shown.
  std::string steps(const egraph::Explanation& why) {
    std::string text;
    for (const Rewrite& step : chain(why)) {
      if (!shown_.insert(std::minmax(step.before, step.after)).second) continue;
      text += step_heading(shown_.size(), step);
      text += explainer_.equation(step.before, step.after, "     ");
    }
    return text;
  }

  /// A number comes first, since the list gives one to each transpose and names may repeat.
  std::size_t find_transpose(const std::string& which) const {
    for (std::size_t k = 0; k < transposes_.size(); ++k) {
      if (which == std::to_string(k + 1)) return transposes_[k];
    }
    std::vector<std::string> names;
    for (const std::size_t k : transposes_) {
      names.push_back(value_label(graph_, graph_.nodes[k].outputs[0]));
      if (which == names.back() || (!which.empty() && which == graph_.nodes[k].name)) return k;
    }
    throw UsageError(fmt::format("the main graph has no transpose '{}'; {}", which,
                                 suggest(which, names, "leave out --transpose to list them")));
  }

  TermId find_term(const std::string& name) const {
    std::vector<std::string> names;
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (explainer_.term(value) == egraph::kNoTerm) continue;
      names.push_back(value_label(graph_, value));
      if (name == names.back()) return explainer_.term(value);
    }
    const std::string hint = suggest(name, names);
    throw UsageError(
        fmt::format("the main graph has no tensor '{}'{}{}", name, hint.empty() ? "" : "; ", hint));
  }

  const Graph& graph_;
  const egraph::EGraph& egraph_;
  Explainer explainer_;
  /// Indexes of nodes.
  std::vector<std::size_t> transposes_;
  std::set<std::pair<TermId, TermId>> shown_;
};

int explain_model(const Arguments& arguments, const Options& options) {
  Model model = load_model(arguments.text("MODEL"));
  const BackendSpec backend = BackendSpec::load(backend_name(arguments, model));
  std::optional<std::string> answer;
  Watcher watcher{.record_history = true};
  watcher.extracted = [&](GraphOptimizer& optimizer) {
    ModelQuestion question(optimizer);
    if (arguments.has("--from")) {
      answer = question.equality(arguments.text("--from"), arguments.text("--to"));
    } else if (arguments.has("--transpose")) {
      answer = question.transpose(arguments.text("--transpose"));
    } else {
      answer = question.list();
    }
  };
  const Report report = optimize(model, backend, options, watcher);
  if (!answer) return not_equal(report.stopped_by.empty() ? "" : report.stopped_by.front());
  if (!arguments.has("--from") && std::ranges::count(report.stopped_by, "sizes") > 0) {
    fmt::print(
        "A graph was left as it was, since its best form lacks a size that it needs. "
        "If that is the main graph, what follows did not happen.\n");
  }
  fmt::print("{}", *answer);
  return kSuccess;
}

int run_explain(const Arguments& arguments) {
  if (arguments.has("--from") != arguments.has("--to")) {
    throw UsageError("--from and --to go together");
  }
  if (arguments.has("--from") && arguments.has("--transpose")) {
    throw UsageError("give either --transpose, or --from and --to");
  }
  const Options options = optimize_options(arguments);
  return arguments.has("MODEL") ? explain_model(arguments, options)
                                : explain_terms(arguments, options);
}

}  // namespace

Command explain_command() {
  return {
      "explain", "Show the rules that took a transpose away, or that make two terms equal",
      with_optimize_options({
          {"MODEL", "", "An ONNX or TFLite model, or a text graph; by itself, list its transposes"},
          {"--transpose", "NUMBER|NAME", "The transpose to explain, as the list gives it"},
          {"--from", "TENSOR|TERM", "A tensor's name; with no MODEL, a term for --rules"},
          {"--to", "TENSOR|TERM", "What it should equal"},
          backend_option(),
      }),
      run_explain};
}

}  // namespace untwist::cli

// The commands that only look.
#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/model_file.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/rewrite/syntax.hpp"
#include "tools/check/checker.hpp"
#include "tools/sandbox/verbs.hpp"
#include "tools/sandbox/why_not.hpp"
#include "tools/view/explainer.hpp"

namespace untwist::sandbox {
namespace {

/// The lines of a list, and the nodes of a graph, that are shown.
constexpr std::size_t kLongestList = 40;
constexpr std::size_t kMostMatches = 100'000;
constexpr std::size_t kLongestTerm = 2000;

/// A permute and its literal twin read the same, and are one line.
class Listing {
 public:
  void add(const std::string& text) {
    if (seen_.insert(text).second && seen_.size() <= kLongestList) shown_ += "  " + text + "\n";
  }
  std::size_t size() const { return seen_.size(); }
  std::string text() const {
    if (size() <= kLongestList) return shown_;
    return fmt::format("{}  and {} more\n", shown_, size() - kLongestList);
  }

 private:
  std::set<std::string> seen_;
  std::string shown_;
};

/// Appends the pattern's variables as they are written, each once.
void list_variables(const rewrite::Pattern& pattern, std::vector<rewrite::VariableId>& all) {
  const auto note = [&](rewrite::VariableId id) {
    if (id != rewrite::kNoVariable && std::ranges::count(all, id) == 0) all.push_back(id);
  };
  note(pattern.variable);
  note(pattern.node_variable);
  for (const rewrite::Pattern& child : pattern.children) list_variables(child, all);
  note(pattern.attribute_variable);
}

std::string binding(Workbench& bench, const rewrite::Match& match, std::size_t k,
                    const std::function<std::string(egraph::ClassId)>& label) {
  const rewrite::Variable& variable = match.query->variables[k];
  if (variable.is_run) {
    const rewrite::Run& run = match.runs[k];
    std::string items;
    for (const auto id : bench.graph().children(run.node).subspan(run.first, run.count)) {
      items += (items.empty() ? "" : " ") + label(id);
    }
    return "[" + items + "]";
  }
  const rewrite::Value value = match.values[k];
  if (variable.type == rewrite::kClassType) return label(value.as_class());
  if (variable.type == rewrite::kNodeType) {
    return bench.printer().head(bench.graph().head(value.as_node()));
  }
  return rewrite::print_literal(bench.language().sort(variable.type).print(value.as_attr()));
}

}  // namespace

void Interpreter::expect_terms(const Line& line, std::size_t count) {
  Line ahead = line;
  for (std::size_t k = 0; k < count; ++k) {
    if (ahead.at_end()) ahead.fail(ahead.peek(), "expected a term");
    for (int depth = ahead.take() == "(" ? 1 : 0; depth > 0 && !ahead.at_end();) {
      const std::string_view token = ahead.take();
      depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    }
  }
  ahead.expect_end();
}

std::vector<egraph::ClassId> Interpreter::mention(const Line& line, std::size_t count) {
  expect_terms(line, count);
  return session_.apply({Action::Kind::mention, line}).terms;
}

void Interpreter::rules(Line& line) {
  const std::string wanted = line.at_end() ? "" : take_rule(line);
  line.expect_end();
  const rewrite::Runner& runner = session_.bench().runner();
  for (std::size_t k = 0; k < runner.rules().size(); ++k) {
    const rewrite::Rule& each = runner.rules()[k];
    if (each.reversed) continue;
    if (wanted.empty()) {
      fmt::print("{:5}{:23} {}\n", runner.is_enabled(k) ? "on" : "off", each.name, each.place);
    } else if (each.name == wanted) {
      fmt::print("{}\n", each.text);
    }
  }
}

void Interpreter::profile(Line&) {
  const rewrite::Runner& runner = session_.bench().runner();
  fmt::print("{:24}{:>10}{:>11}{:>10}{:>10}\n", "rule", "matches", "new nodes", "merges", "ms");
  for (const std::string& name : rule_names()) {
    rewrite::RuleProfile sum;
    for (std::size_t k = 0; k < runner.rules().size(); ++k) {
      if (runner.rules()[k].name != name) continue;
      const rewrite::RuleProfile& half = runner.profile()[k];
      sum = {sum.matches + half.matches, sum.new_nodes + half.new_nodes, sum.merges + half.merges,
             sum.seconds + half.seconds};
    }
    if (sum.matches == 0) continue;
    fmt::print("{:24}{:10}{:11}{:10}{:10.2f}\n", name, sum.matches, sum.new_nodes, sum.merges,
               sum.seconds * 1000);
  }
}

void Interpreter::check(Line& line) {
  const State& state = session_.state();
  if (state.has_own_language()) line.fail(word_, "only tensors have values to check rules by");
  check::Request request{.files = state.files(), .ops = state.options->ops};
  // The backend's own ops are in its file.
  if (state.backend_name != "onnx") request.backends.push_back(*state.backend);
  for (const Action& action : state.actions) {
    if (action.kind == Action::Kind::declare) request.files.push_back(action.line.source());
  }
  if (request.files.empty() && state.backend->rules.empty()) {
    line.fail(word_, "you have added no rule", "`untwist rules check` tests the standard ones");
  }
  const std::vector<check::Verdict> verdicts = check::check_rules(std::move(request));
  fmt::print("{}", check::describe(verdicts));
  const auto passed = std::ranges::count(verdicts, check::Status::passed, &check::Verdict::status);
  check_failed_ = check_failed_ || passed != std::ssize(verdicts);
}

void Interpreter::matches(Line& line) {
  std::vector<rewrite::Query> queries;
  if (line.at_end() || line.peek() == "(" || line.peek().starts_with('?')) {
    queries.push_back(session_.apply({Action::Kind::pattern, line}).query);
  } else {
    const std::string name = take_rule(line);
    line.expect_end();
    for (const rewrite::Rule& each : session_.bench().runner().rules()) {
      if (each.name == name) queries.push_back(each.left);
    }
  }
  Workbench& bench = session_.bench();
  const auto label = bench.labels();
  Listing listing;
  bool cut_off = false;
  for (const rewrite::Query& query : queries) {
    const std::vector<rewrite::Match> found = search(bench.graph(), query, kMostMatches);
    cut_off = cut_off || found.size() == kMostMatches;
    std::vector<rewrite::VariableId> variables;
    list_variables(query.pattern, variables);
    for (const rewrite::Pattern& other : query.others) list_variables(other, variables);
    for (const rewrite::Match& match : found) {
      std::string text = "at " + label(match.root);
      for (const rewrite::VariableId k : variables) {
        if (query.variables[k].name == "_") continue;
        text += fmt::format("  ?{} = {}", query.variables[k].name, binding(bench, match, k, label));
      }
      listing.add(text);
    }
  }
  fmt::print("{}{}\n{}", cut_off ? "at least " : "", counted(listing.size(), "match"),
             listing.text());
}

void Interpreter::show_class(Line& line) {
  const egraph::ClassId asked = mention(line, 1)[0];
  Workbench& bench = session_.bench();
  const egraph::EGraph& graph = bench.graph();
  const egraph::ClassId id = graph.find(asked);
  const auto label = bench.labels();
  std::string names = fmt::format("%{}", index(id));
  for (const auto& [name, each] : bench.names()) {
    if (graph.find(each) == id) names += " = " + spelling(name);
  }
  std::vector<egraph::NodeId> nodes(graph.nodes(id).begin(), graph.nodes(id).end());
  std::ranges::sort(nodes);
  Listing members;
  for (const egraph::NodeId node : nodes) members.add(bench.printer().node(node, label));
  fmt::print("{}{}\n{}", names, bench.type_of(id), members.text());

  nodes.clear();
  graph.for_each_use(id, [&](egraph::Use use) { nodes.push_back(use.node); });
  std::ranges::sort(nodes);
  Listing readers;
  for (const egraph::NodeId node : nodes) {
    readers.add(label(graph.class_of(node)) + " = " + bench.printer().node(node, label));
  }
  if (readers.size() > 0) fmt::print("read by\n{}", readers.text());
}

void Interpreter::equal(Line& line) {
  const std::vector<egraph::ClassId> ids = mention(line, 2);
  Workbench& bench = session_.bench();
  const rules::TensorEGraph* tensors = bench.tensors();
  if (bench.graph().find(ids[0]) == bench.graph().find(ids[1])) {
    fmt::print("equal\n");
  } else if (tensors != nullptr && contradict(tensors->type(ids[0]), tensors->type(ids[1]))) {
    fmt::print("not equal: one is {}, the other {}\n",
               to_string(tensors->type(ids[0]), tensors->symbols()),
               to_string(tensors->type(ids[1]), tensors->symbols()));
  } else if (bench.is_saturated()) {
    fmt::print("not equal by these rules\n");
  } else {
    fmt::print("not equal yet: 'saturate', and ask again\n");
  }
}

void Interpreter::explain(Line& line) {
  expect_terms(line, 2);
  session_.replay(line, [&](Workbench& bench, const Effect& terms) {
    const auto why = egraph::explain(bench.graph(), terms.exact_terms[0], terms.exact_terms[1]);
    if (!why) return fmt::print("not known to be equal\n");
    const std::vector<egraph::Rewrite> steps = cli::chain(*why);
    if (steps.empty()) return fmt::print("they are one term\n");
    std::optional<cli::Explainer> explainer;
    if (bench.optimizer() != nullptr) explainer.emplace(*bench.optimizer());
    const auto text = [&](egraph::TermId term) {
      return print_term(*bench.graph().history(), bench.language(), term, kLongestTerm);
    };
    for (const egraph::Rewrite& step : steps) {
      fmt::print("{}{}\n{}", step.rule.empty() ? "union" : step.rule,
                 step.backward ? ", backwards" : "",
                 explainer ? explainer->equation(step.before, step.after, "  ")
                           : fmt::format("    {}\n  = {}\n", text(step.before), text(step.after)));
    }
  });
}

void Interpreter::why_not(Line& line) {
  const std::string name = take_rule(line);
  if (!line.at_end()) expect_terms(line, 1);
  const std::size_t count = session_.bench().runner().rules().size();
  for (std::size_t k = 0; k < count; ++k) {
    const rewrite::Runner& runner = session_.bench().runner();
    if (runner.rules()[k].name != name) continue;
    if (runner.rules()[k].reversed) {
      fmt::print("from right to left\n");
    } else if (!runner.is_enabled(k)) {
      fmt::print("the rule is disabled\n");
    }
    session_.replay(line, [&](Workbench& bench, const Effect& at) {
      fmt::print("{}",
                 sandbox::why_not(bench, bench.runner().rules()[k],
                                  at.terms.empty() ? std::nullopt : std::optional(at.terms[0])));
    });
  }
}

void Interpreter::extract_terms(Line& line) {
  const std::vector<egraph::ClassId> roots =
      line.at_end() ? session_.bench().roots()
                    : session_.apply({Action::Kind::mention, line}).terms;
  if (roots.empty()) line.fail(word_, "there is no term to extract", "'add' one");
  Workbench& bench = session_.bench();
  const extract::Extraction best = bench.cheapest(roots);
  for (const egraph::ClassId root : roots) {
    fmt::print("{}\n", bench.printer().term(root, [&](auto id) { return best.node(id); }));
  }
  fmt::print("{}{}\n",
             session_.state().costs.empty() ? counted(static_cast<std::uint64_t>(best.cost), "node")
                                            : fmt::format("cost {}", best.cost),
             best.optimal ? "" : ", not proved the least");
}

void Interpreter::extract(Line& line) {
  const State& state = session_.state();
  if (state.has_own_language()) return extract_terms(line);
  if (!state.model) line.fail(word_, "there is no graph", "'load' one, or type one after 'graph'");
  State target{.backend_name = state.backend_name};
  if (!line.at_end() && line.peek() != "-o") {
    session_.load_backend(target, line.take_word("a backend"));
  }
  std::string path;
  if (line.peek() == "-o") {
    line.take();
    path = line.take_word("a file");
  }
  line.expect_end();

  const auto [model, report, saturated] =
      session_.extract(target.backend_name == state.backend_name ? nullptr : target.backend.get());
  if (!path.empty()) {
    OutputFiles files;
    protect_input(*state.model, state.path, path, files);
    stage_model(model, path, files);
    files.commit();
  } else if (model.graph.nodes.size() <= kLongestList) {
    fmt::print("{}", print_text_graph(model));
  }
  std::string caveat = saturated ? "" : "; the e-graph is not saturated";
  for (const std::string& limit : report.stopped_by) caveat += "; reached the limit on " + limit;
  if (report.objective == Objective::time) {
    caveat.insert(0,
                  fmt::format(", cost {:.6g} -> {:.6g}", report.cost->before, report.cost->after));
  }
  fmt::print("{}: transposes {} -> {}, bytes moved {} -> {}{}\n", report.backend,
             report.before.transposes, report.after.transposes, format_bytes(report.before.bytes),
             format_bytes(report.after.bytes), caveat);
}

}  // namespace untwist::sandbox

#include "tools/sandbox/verbs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/formats/text/text.hpp"
#include "engine/rewrite/syntax.hpp"

namespace untwist::sandbox {
namespace {

/// Of scripts that run scripts.
constexpr std::size_t kDeepestScript = 16;

}  // namespace

void report(const Error& error) {
  std::fflush(stdout);
  fmt::print(stderr, "{}\n", error.what());
}

std::span<const Interpreter::Verb> Interpreter::verbs() {
  using I = Interpreter;
  using O = Operand;
  static constexpr auto kVerbs = std::to_array<Verb>({
      {"load", "FILE", "Start on a model or a text graph", O::path, &I::load},
      {"graph", "STATEMENTS", "Start on a graph typed here, in { } if it has several lines",
       O::term, &I::graph},
      {"backend", "NAME|FILE", "Start again, lowered for this backend", O::backend, &I::backend},
      {"rule", "NAME: LEFT => RIGHT", "Add a rule, or replace one that was typed", O::term,
       &I::rule},
      {"op", "NAME ARITY", "Declare an op of a language of your own", O::none, &I::declare},
      {"open", "", "Take any name for such an op", O::none, &I::declare},
      {"family", "NAME (OP ...)", "Name a set of ops", O::term, &I::declare},
      {"analysis", "NAME TYPE JOIN", "Declare a fact that its classes may have", O::none,
       &I::declare},
      {"case", "NAME: NODE => VALUE", "Say what a node implies for an analysis", O::term,
       &I::declare},
      {"fold", "NAME", "Give each class an analysis's value as a leaf", O::none, &I::declare},
      {"prune", "NAME", "The same, and hide the class's other nodes", O::none, &I::declare},
      {"rules", "[NAME]", "List the rules, or show one", O::rule, &I::rules},
      {"disable", "NAME...|all", "Turn rules off", O::rule, &I::set_enabled},
      {"enable", "NAME...|all", "Turn them on again", O::rule, &I::set_enabled},
      {"check", "", "Test your tensor rules by value", O::none, &I::check},
      {"step", "[N]", "Run one iteration, or N", O::none, &I::step},
      {"saturate", "", "Run until nothing changes", O::none, &I::saturate},
      {"profile", "", "Show each rule's matches, new nodes, merges and time", O::none, &I::profile},
      {"add", "TERM...", "Add terms to the e-graph", O::term, &I::add},
      {"union", "TERM TERM", "State that two terms are equal", O::term, &I::merge},
      {"cost", "[OP N]", "Set what an op costs, or list those costs", O::op, &I::cost},
      {"matches", "PATTERN|RULE", "List where a pattern matches", O::rule_or_term, &I::matches},
      {"class", "TERM", "List the nodes of a term's class, and its readers", O::term,
       &I::show_class},
      {"equal", "TERM TERM", "Ask whether two terms are equal", O::term, &I::equal},
      {"explain", "TERM TERM", "Show the rules that make two terms equal", O::term, &I::explain},
      {"why-not", "RULE [TERM]", "Say what keeps a rule from applying, or from being chosen",
       O::rule_or_term, &I::why_not},
      {"extract", "[BACKEND] [-o FILE]", "Show or write the best graph; or [TERM...] of your own",
       O::backend, &I::extract},
      {"undo", "", "Take back the last change", O::none, &I::undo},
      {"reset", "", "Drop the runs and the terms, and keep the rules", O::none, &I::reset},
      {"reload", "", "Read the files again, and repeat all that was done", O::none, &I::reload},
      {"source", "FILE", "Run a script", O::path, &I::source},
      {"help", "", "Show this list", O::none, &I::help},
      {"quit", "", "Leave, as Ctrl-D does", O::none, &I::quit},
  });
  return kVerbs;
}

void Interpreter::execute(Line line) {
  if (line.at_end()) return;
  word_ = line.take();
  const auto verb = std::ranges::find(verbs(), word_, &Verb::name);
  if (verb == verbs().end()) {
    line.fail(word_, fmt::format("unknown command '{}'", word_),
              suggest(word_, *words_after(""), "'help' lists them"));
  }
  if (verb->operands.empty()) line.expect_end();
  (this->*verb->run)(line);
}

void Interpreter::run_script(const Source& script) {
  std::string_view rest = script.text();
  for (std::size_t number = 1; !rest.empty() && !quit_;) {
    const std::size_t first = number;
    std::string text;
    do {
      const std::string_view next = take_until(rest, '\n');
      if (number++ != first) text += '\n';
      text += next;
      if (!Line("", 1, text).at_end()) {
        fmt::print("{}{}\n", number == first + 1 ? kPrompt : kFurtherPrompt, next);
      }
    } while (!rest.empty() && is_unfinished(text));
    std::fflush(stdout);
    execute({script.name(), first, text});
  }
}

std::optional<std::vector<std::string>> Interpreter::words_after(std::string_view before) {
  std::vector<std::string> words;
  Line line("", 1, before);
  if (line.at_end()) {
    for (const Verb& verb : verbs()) words.emplace_back(verb.name);
    return words;
  }
  const auto verb = std::ranges::find(verbs(), line.take(), &Verb::name);
  if (verb == verbs().end() || verb->operand == Operand::none) return words;
  if (verb->operand == Operand::path || before.ends_with(" -o ")) return std::nullopt;
  if (verb->operand == Operand::rule) return rule_names();
  if (verb->operand == Operand::rule_or_term && line.at_end()) return rule_names();
  Workbench& bench = session_.bench();
  if (verb->operand == Operand::op) return bench.language().op_names();
  if (verb->operand == Operand::backend && bench.tensors() != nullptr) return shipped_backends();
  const auto append = [&](const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  if (before.ends_with(':')) append(bench.language().family_names());
  if (before.ends_with('(') && verb->name == "rule") append(bench.language().function_names());
  if (before.ends_with('(') || before.ends_with(':') || bench.tensors() == nullptr ||
      verb->name == "graph") {
    append(bench.language().op_names());
  } else {
    for (const auto& entry : bench.names()) words.push_back(spelling(entry.first));
  }
  return words;
}

void Interpreter::help(Line&) {
  for (const Verb& verb : verbs()) {
    fmt::print("{:29}{}\n", fmt::format("{} {}", verb.name, verb.operands), verb.help);
  }
}

void Interpreter::quit(Line&) { quit_ = true; }

void Interpreter::source(Line& line) {
  if (script_depth_ == kDeepestScript) {
    line.fail(word_, fmt::format("scripts run each other more than {} deep", kDeepestScript));
  }
  const std::string path = line.take_word("a file");
  line.expect_end();
  Interpreter inner(session_);
  inner.script_depth_ = script_depth_ + 1;
  inner.run_script(session_.read(path));
  check_failed_ = check_failed_ || inner.check_failed_;
  quit_ = inner.quit_;
}

void Interpreter::change(State next) {
  session_.change(std::move(next));
  fmt::print("{}\n", session_.bench().size());
}

void Interpreter::load(Line& line) {
  const std::string path = line.take_word("a file");
  line.expect_end();
  State next = session_.state();
  next.restart();
  session_.load(next, path);
  change(std::move(next));
}

void Interpreter::graph(Line& line) {
  if (session_.state().has_own_language()) {
    line.fail(word_, "this is a language of your own, which has no tensors", "'add' takes terms");
  }
  if (line.at_end()) line.fail(line.peek(), "expected a graph", "x: f32[2,3]; y = Transpose(x)");
  // What is no part of the graph turns into blanks, so that errors keep their places.
  std::string text = line.source().text();
  text.replace(line.offset(word_), word_.size(), word_.size(), ' ');
  if (line.peek() == "{") {
    const std::string_view open = line.take();
    std::string_view last = open;
    while (!line.at_end()) last = line.take();
    if (last != "}") line.fail(open, "this brace is never closed");
    text[line.offset(open)] = text[line.offset(last)] = ' ';
  }
  State next = session_.state();
  next.restart();
  next.path.clear();
  next.model = std::make_shared<Model>(parse_text_graph({line.source().name(), text}, "./-"));
  change(std::move(next));
}

void Interpreter::backend(Line& line) {
  const std::string name = line.take_word("a backend");
  line.expect_end();
  State next = session_.state();
  next.restart();
  session_.load_backend(next, name);
  change(std::move(next));
}

void Interpreter::reload(Line&) {
  State next = session_.state();
  session_.load_all(next);
  // The questions were about the old e-graph, and may not fit the new one.
  std::erase_if(next.actions, [](const Action& each) { return each.is_question(); });
  change(std::move(next));
}

void Interpreter::reset(Line&) {
  State next = session_.state();
  next.restart();
  change(std::move(next));
}

void Interpreter::undo(Line& line) {
  if (!session_.undo()) line.fail(word_, "there is nothing to undo");
  fmt::print("{}\n", session_.bench().size());
}

void Interpreter::rule(Line& line) {
  const std::string_view word = line.peek();
  const std::string name(word.substr(0, word.size() - (word.ends_with(':') ? 1 : 0)));
  const Action action{Action::Kind::declare, line, {name}};
  if (std::ranges::count(rule_names(), name) == 0) {
    session_.apply(action);
    return;
  }
  State next = session_.state();
  const auto old = std::ranges::find_if(next.actions, [&](const Action& each) {
    return each.kind == Action::Kind::declare && each.rules == action.rules;
  });
  if (old == next.actions.end()) {
    line.fail(word, fmt::format("a file already has a rule named '{}'", name),
              "disable that one, and give this one another name");
  }
  // What the old rule has merged cannot be taken apart.
  next.actions.erase(old);
  std::erase_if(next.actions, [](const Action& each) {
    return each.is_question() || each.kind == Action::Kind::run;
  });
  next.actions.push_back(action);
  session_.change(std::move(next));
  fmt::print("replaced '{}' and dropped the runs: {}\n", name, session_.bench().size());
}

void Interpreter::declare(Line& line) {
  const Action action{Action::Kind::declare, line};
  if ((word_ != "op" && word_ != "open") || session_.state().has_own_language()) {
    session_.apply(action);
    return;
  }
  State next = session_.state();
  next.restart();
  next.actions.push_back(action);
  if (!next.has_own_language()) {
    line.fail(word_, "a language of your own cannot join tensors and their rules",
              "a tensor op is declared with --ops");
  }
  session_.change(std::move(next));
}

std::vector<std::string> Interpreter::rule_names() {
  std::vector<std::string> names;
  for (const rewrite::Rule& each : session_.bench().runner().rules()) {
    if (std::ranges::count(names, each.name) == 0) names.push_back(each.name);
  }
  return names;
}

std::string Interpreter::take_rule(Line& line) {
  const std::string_view word = line.peek();
  std::string name = line.take_word("a rule's name");
  const std::vector<std::string> known = rule_names();
  if (std::ranges::count(known, name) == 0) {
    line.fail(word, fmt::format("unknown rule '{}'", name), suggest(name, known));
  }
  return name;
}

void Interpreter::set_enabled(Line& line) {
  Action action{word_ == "enable" ? Action::Kind::enable : Action::Kind::disable, line};
  do {
    if (line.peek() == "all") {
      line.take();
      std::ranges::move(rule_names(), std::back_inserter(action.rules));
    } else {
      action.rules.push_back(take_rule(line));
    }
  } while (!line.at_end());
  session_.apply(action);
}

void Interpreter::step(Line& line) {
  const std::string_view word = line.take();
  const auto count = word.empty() ? 1 : rewrite::parse_integer(word);
  if (!count || *count < 1) line.fail(word, "expected a number of iterations");
  line.expect_end();
  run(line, *count);
}

void Interpreter::saturate(Line& line) { run(line, rewrite::kUnlimited); }

void Interpreter::run(const Line& line, std::uint64_t iterations) {
  const auto so_far = session_.bench().runner().profile();
  const std::vector<rewrite::RuleProfile> before(so_far.begin(), so_far.end());
  const rewrite::RunResult result =
      session_.apply({.kind = Action::Kind::run, .line = line, .iterations = iterations}).run;
  Workbench& bench = session_.bench();
  const std::string done = counted(result.iterations, "iteration");
  if (result.stop == rewrite::Stop::Saturated) {
    fmt::print("saturated after {}: {}\n", done, bench.size());
  } else if (result.stop == rewrite::Stop::IterationLimit) {
    fmt::print("after {}: {}\n", done, bench.size());
  } else {
    fmt::print("reached --node-limit after {}: {}{}\n", done, bench.size(), bench.blame());
  }
  std::string fired;
  for (const std::string& name : rule_names()) {
    std::uint64_t merges = 0;
    for (std::size_t k = 0; k < before.size(); ++k) {
      if (bench.runner().rules()[k].name != name) continue;
      merges += bench.runner().profile()[k].merges - before[k].merges;
    }
    if (merges > 0) fired += fmt::format(", {} {}", name, merges);
  }
  if (!fired.empty()) fmt::print("fired:{}\n", fired.substr(1));
}

void Interpreter::add(Line& line) {
  if (line.at_end()) line.fail(line.peek(), "expected a term");
  const Effect effect = session_.apply({Action::Kind::add, line});
  const auto label = session_.bench().labels();
  for (const egraph::ClassId id : effect.terms)
    fmt::print("{}{}\n", label(id), session_.bench().type_of(id));
}

void Interpreter::merge(Line& line) {
  expect_terms(line, 2);
  session_.apply({Action::Kind::merge, line});
  fmt::print("{}\n", session_.bench().size());
}

void Interpreter::cost(Line& line) {
  State next = session_.state();
  if (line.at_end()) {
    for (const auto& [op, cost] : next.costs) fmt::print("{:23} {}\n", op, cost);
    const bool has_own = !next.has_own_language() && !next.backend->costs.unit.empty();
    fmt::print("{:23} {}\n", "any other", has_own ? "as the backend has it" : "1");
    return;
  }
  const std::string_view word = line.peek();
  const std::string op = line.take_word("an op");
  const rewrite::Language& language = session_.bench().language();
  if (!language.find_op(op) && !language.allows_any_op()) {
    line.fail(word, fmt::format("unknown op '{}'", op), suggest(op, language.op_names()));
  }
  if (!next.has_own_language() && language.op(*language.find_op(op)).attribute) {
    line.fail(word, "no model has this op", "a permute costs what its Transpose and Reshapes do");
  }
  const auto cost = rewrite::parse_real(line.peek());
  if (!cost || *cost < 0 || *cost > 1e15) line.fail(line.peek(), "expected a cost, from 0 to 1e15");
  line.take();
  line.expect_end();
  next.costs[op] = *cost;
  session_.change(std::move(next));
}

}  // namespace untwist::sandbox

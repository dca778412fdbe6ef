// The sandbox's commands. docs/sandbox.md describes each.
#pragma once

#include "engine/support/error.hpp"
#include "tools/sandbox/session.hpp"

namespace untwist::sandbox {

inline constexpr const char* kPrompt = "untwist> ";
inline constexpr const char* kFurtherPrompt = "    ...> ";

class Interpreter {
 public:
  explicit Interpreter(Session& session) : session_(session) {}

  /// Prints the command's answer. Throws an Error if it fails, and then nothing has changed.
  void execute(Line line);
  /// Shows and executes each command, up to the first that fails.
  void run_script(const Source& script);

  bool has_quit() const { return quit_; }
  /// Whether `check` has found a rule that it could not pass.
  bool a_check_failed() const { return check_failed_; }

  std::vector<std::string> rule_names();
  /// What the word that follows `before` might be. Nothing if it is a path.
  std::optional<std::vector<std::string>> words_after(std::string_view before);

 private:
  enum class Operand : std::uint8_t { none, term, op, rule, rule_or_term, backend, path };
  struct Verb {
    std::string_view name, operands, help;
    Operand operand;
    void (Interpreter::*run)(Line&);
  };
  static std::span<const Verb> verbs();

  // In verbs.cpp: those that change something.
  void help(Line& line);
  void quit(Line& line);
  void source(Line& line);
  void load(Line& line);
  void graph(Line& line);
  void backend(Line& line);
  void reload(Line& line);
  void reset(Line& line);
  void undo(Line& line);
  void rule(Line& line);
  void declare(Line& line);
  void set_enabled(Line& line);
  void step(Line& line);
  void saturate(Line& line);
  void add(Line& line);
  void merge(Line& line);
  void cost(Line& line);

  // In questions.cpp.
  void rules(Line& line);
  void profile(Line& line);
  void check(Line& line);
  void matches(Line& line);
  void show_class(Line& line);
  void equal(Line& line);
  void explain(Line& line);
  void why_not(Line& line);
  void extract(Line& line);
  void extract_terms(Line& line);

  void change(State next);
  void run(const Line& line, std::uint64_t iterations);
  /// Takes the name of a rule that exists.
  std::string take_rule(Line& line);
  /// Fails unless the rest of the line is `count` terms.
  static void expect_terms(const Line& line, std::size_t count);
  /// Adds them.
  std::vector<egraph::ClassId> mention(const Line& line, std::size_t count);

  Session& session_;
  /// The word of the command that is running, for errors about the whole of it.
  std::string_view word_;
  std::size_t script_depth_ = 0;
  bool quit_ = false;
  bool check_failed_ = false;
};

/// Shows an error that does not end the program.
void report(const Error& error);

/// Reads commands from the terminal until the user quits.
void run_prompt(Interpreter& interpreter);

}  // namespace untwist::sandbox

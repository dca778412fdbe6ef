// What the sandbox has been told so far. The e-graph is made by replaying that, which is how
// undo, reload and a change of backend all work.
#pragma once

#include <optional>
#include <variant>

#include "tools/commands/command.hpp"
#include "tools/sandbox/workbench.hpp"

namespace untwist::sandbox {

struct State {
  /// Empty if the graph was typed, or if there is none.
  std::string path;
  std::shared_ptr<const Model> model;
  /// In place of the model, in a language of the user's.
  std::shared_ptr<const Source> terms;
  std::string backend_name;
  std::shared_ptr<const BackendSpec> backend;
  std::shared_ptr<const Options> options;
  /// Whether the user has set the options' limit on steps.
  bool has_step_limit = false;
  std::vector<Action> actions;
  /// What `cost` has set, by op.
  std::map<std::string, double> costs;

  /// The user's rule files.
  std::vector<Source> files() const;
  /// Whether the first rule file, or with no file and no graph the first statement, declares ops.
  bool has_own_language() const;
  /// Drops the runs and the terms, and keeps the rules.
  void restart();
};

/// Told of each file before it is read.
using OnRead = std::function<void(const std::string& path)>;

class Session {
 public:
  Session(const cli::Arguments& arguments, OnRead on_read);
  ~Session();

  const State& state() const { return state_; }
  Workbench& bench();

  /// If one of these throws, nothing has changed.
  Effect apply(const Action& action);
  void change(State next);
  /// False if there is nothing to undo.
  bool undo();

  /// These read files into a state.
  void load(State& state, const std::string& path);
  void load_backend(State& state, const std::string& name);
  void load_all(State& state);
  Source read(const std::string& path);

  /// Answers a question on a copy of the e-graph that has recorded its history. `terms` are the
  /// rest of the line, as they are in the copy.
  void replay(const Line& line, const std::function<void(Workbench&, const Effect& terms)>& ask);

  /// The best model that the e-graph holds. For another backend, the graph is lowered anew and
  /// gets the same rules and runs. `saturated` says whether the rules had come to an end.
  struct Extracted {
    Model model;
    Report report;
    bool saturated = false;
  };
  Extracted extract(const BackendSpec* other) const;

 private:
  struct World;

  Action portable(Action action);

  const cli::Arguments& arguments_;
  OnRead on_read_;
  State state_;
  /// An earlier state, or just how many actions the next state had before it got more.
  std::vector<std::variant<State, std::size_t>> history_;
  /// Null until it is needed, and after a failure has left it half changed.
  std::unique_ptr<World> world_;
};

}  // namespace untwist::sandbox

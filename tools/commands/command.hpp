// What a subcommand declares. Only main.cpp sees the argument parser, whose header is slow to
// build.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace untwist::cli {

struct Option {
  /// "-o,--output" for an option, "MODEL" for a positional argument.
  std::string names;
  /// What the help calls its value. Empty for a flag and for a positional argument.
  std::string value;
  std::string help;
  bool required = false;
  bool repeats = false;
};

/// What the user gave, under each option's last name: "--output", "MODEL".
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;

  bool has(const std::string& name) const { return given.contains(name); }
  std::string text(const std::string& name, const std::string& fallback = {}) const;
  std::vector<std::string> list(const std::string& name) const;
  /// Throws UsageError unless the value is a number that is not negative.
  double number(const std::string& name, double fallback) const;
};

struct Command {
  /// "optimize", or two words for a command in a group: "rules check".
  std::string name;
  std::string summary;
  std::vector<Option> options;
  /// Returns the exit code.
  std::function<int(const Arguments&)> run;
};

enum ExitCode : int {
  kSuccess = 0,
  kCheckFailed = 1,
  kBadUsage = 2,
  kBadInput = 3,
  kCannotWrite = 4,
  kOurFault = 70,
};

Command backends_command();
Command compare_command();
Command convert_command();
Command explain_command();
Command extract_command();
Command print_command();
Command optimize_command();
Command rules_check_command();
Command sandbox_command();

/// Every subcommand, in the order of the help.
std::vector<Command> commands();

}  // namespace untwist::cli

// untwist sandbox
#include "tools/commands/command.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "engine/support/error.hpp"
#include "tools/commands/optimize_options.hpp"
#include "tools/sandbox/verbs.hpp"

namespace untwist::sandbox {
namespace {

constexpr std::string_view kDefaultScript = "saturate\nprofile\nextract\n";
constexpr std::chrono::milliseconds kBetweenLooks{100};

/// Differs after a save, also if the editor replaces the file. All zero if there is no file.
using Stamp = std::array<std::int64_t, 4>;

Stamp stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

/// /dev/stdin would not do: a socket cannot be opened by name.
std::string read_standard_input() {
  constexpr std::size_t kMostMib = 64;
  std::string text;
  for (int c = 0; (c = std::getchar()) != EOF;) {
    text += static_cast<char>(c);
    if (text.size() > kMostMib << 20) {
      throw InputError(fmt::format("<stdin>: the script passes the limit of {} MiB", kMostMib));
    }
  }
  if (std::ferror(stdin) != 0) throw InputError("<stdin>: the script cannot be read");
  return text;
}

int run_script(const cli::Arguments& arguments, const Source& script, const OnRead& on_read) {
  Session session(arguments, on_read);
  Interpreter interpreter(session);
  interpreter.run_script(script);
  return interpreter.a_check_failed() ? cli::kCheckFailed : cli::kSuccess;
}

[[noreturn]] void watch(const cli::Arguments& arguments) {
  // Each file is stamped before it is read, so a save during a run is not missed.
  std::map<std::string, Stamp> stamps;
  const OnRead on_read = [&](const std::string& path) { stamps.emplace(path, stamp_of(path)); };
  while (true) {
    stamps.clear();
    try {
      const std::string path = arguments.text("--script");
      if (!path.empty()) on_read(path);
      run_script(arguments, path.empty() ? Source("<watch>", kDefaultScript) : Source::read(path),
                 on_read);
    } catch (const Error& error) {
      if (stamps.empty()) throw;
      report(error);
    }
    fmt::print("watching {}; Ctrl-C ends\n", counted(stamps.size(), "file"));
    std::fflush(stdout);
    auto changed = stamps.end();
    while (changed == stamps.end()) {
      std::this_thread::sleep_for(kBetweenLooks);
      changed = std::ranges::find_if(stamps, [](auto& s) { return stamp_of(s.first) != s.second; });
    }
    // The editor may not have finished writing.
    while (std::exchange(changed->second, stamp_of(changed->first)) != changed->second) {
      std::this_thread::sleep_for(kBetweenLooks);
    }
    fmt::print("\n{} changed\n", changed->first);
  }
}

int run_sandbox(const cli::Arguments& arguments) {
  if (arguments.has("--watch")) {
    if (!arguments.has("GRAPH") && !arguments.has("--script")) {
      throw UsageError("--watch needs a GRAPH or a --script to run");
    }
    watch(arguments);
  }
  const OnRead ignore = [](const std::string&) {};
  if (arguments.has("--script")) {
    return run_script(arguments, Source::read(arguments.text("--script")), ignore);
  }
  if (isatty(STDIN_FILENO) == 0) {
    return run_script(arguments, {"<stdin>", read_standard_input()}, ignore);
  }
  Session session(arguments, ignore);
  Interpreter interpreter(session);
  fmt::print("{}, {}. 'help' lists the commands.\n", session.bench().size(),
             counted(interpreter.rule_names().size(), "rule"));
  run_prompt(interpreter);
  return cli::kSuccess;
}

}  // namespace
}  // namespace untwist::sandbox

untwist::cli::Command untwist::cli::sandbox_command() {
  std::vector<Option> options{
      {"GRAPH", "", "An ONNX model, a text graph, or terms of a language of your own"},
      {"--script", "FILE", "Run these commands, and leave"},
      {"--watch", "", "Run the script, or saturate and extract, whenever a file is saved"},
      backend_option(),
      {"--node-limit", "N", "Stop a run at this many e-nodes (default: 1,000,000)"},
      {"--step-limit", "N", "Of extract's search (default: 300,000,000; fewer in a large e-graph)"},
  };
  for (const Option& shared : with_optimize_options({})) {
    for (const char* name : {"--rules", "--extra-rules", "--ops", "--objective"}) {
      if (shared.names == name) options.push_back(shared);
    }
  }
  return {"sandbox", "Try rules at a prompt, a step at a time", options, sandbox::run_sandbox};
}

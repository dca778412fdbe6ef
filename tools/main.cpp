// The untwist command: parses the arguments, runs a subcommand, and turns errors into exit codes.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>

#include "engine/support/error.hpp"
#include "tools/commands/command.hpp"

/// jemalloc's settings. With pages of 4 KiB, page faults would be a fifth of a typical run. Each
/// further arena would clear huge pages of its own, and so would the one for large blocks, at each
/// use.
const char* malloc_conf = "thp:always,narenas:1,oversize_threshold:0";

namespace untwist::cli {
namespace {

CLI::App* declare(CLI::App& app, const Command& command, Arguments& arguments) {
  const std::size_t space = command.name.find(' ');
  CLI::App* parent = &app;
  if (space != std::string::npos) {
    const std::string group = command.name.substr(0, space);
    const auto found = app.get_subcommands([&](CLI::App* each) { return each->check_name(group); });
    parent = found.empty() ? app.add_subcommand(group, command.summary) : found.front();
    parent->require_subcommand(1);
  }
  CLI::App* parser = parent->add_subcommand(command.name.substr(space + 1), command.summary);
  for (const Option& option : command.options) {
    const std::string key = option.names.substr(option.names.rfind(',') + 1);
    const bool positional = !key.starts_with('-');
    if (!positional && option.value.empty()) {
      parser->add_flag_callback(
          option.names, [&arguments, key] { arguments.given[key] = {""}; }, option.help);
      continue;
    }
    const auto store = [&arguments, key](const CLI::results_t& values) {
      arguments.given[key] = values;
      return true;
    };
    CLI::Option* added = parser->add_option(option.names, CLI::callback_t(store), option.help);
    added->type_name(option.value)->required(option.required);
    if (option.repeats) added->take_all();
    if (option.repeats && positional) added->expected(1, -1)->allow_extra_args();
  }
  return parser;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Takes the transposes out of neural-network graphs.", "untwist");
  app.set_version_flag("--version", "untwist " UNTWIST_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Example: untwist optimize model.onnx -o out.onnx --backend nhwc\n"
      "Exit codes: 0 done, 1 a check failed, 2 bad usage, 3 bad input, 4 cannot write, 70 our bug");
  Arguments arguments;
  std::vector<Command> all = commands();
  // Declaring options takes time, so a command that is named is the only one.
  const auto named = std::ranges::find(all, argc > 1 ? argv[1] : "", &Command::name);
  if (named != all.end()) all = {*named};
  std::vector<CLI::App*> parsers;
  parsers.reserve(all.size());
  for (const Command& command : all) parsers.push_back(declare(app, command, arguments));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  for (std::size_t k = 0; k < all.size(); ++k) {
    if (parsers[k]->parsed()) return all[k].run(arguments);
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

int fail(ExitCode code, const char* message, const char* prefix = "") {
  std::fprintf(stderr, "untwist: %s%s\n", prefix, message);
  return code;
}

}  // namespace
}  // namespace untwist::cli

int main(int argc, char** argv) {
  using namespace untwist;
  // A file that passes `ulimit -f` is then an error like a full disk, not a crash.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return cli::dispatch(argc, argv);
  } catch (const UsageError& error) {
    return cli::fail(cli::kBadUsage, error.what());
  } catch (const InputError& error) {
    return cli::fail(cli::kBadInput, error.what());
  } catch (const OutputError& error) {
    return cli::fail(cli::kCannotWrite, error.what());
  } catch (const std::bad_alloc&) {
    return cli::fail(cli::kBadInput, "out of memory; nothing was written");
  } catch (const std::exception& error) {
    return cli::fail(cli::kOurFault, error.what(), "this is a bug in untwist: ");
  }
}

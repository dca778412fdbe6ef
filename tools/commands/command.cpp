#include "tools/commands/command.hpp"

#include "engine/support/error.hpp"
#include "engine/support/source.hpp"

namespace untwist::cli {

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? given.at(name).back() : fallback;
}

std::vector<std::string> Arguments::list(const std::string& name) const {
  return has(name) ? given.at(name) : std::vector<std::string>{};
}

double Arguments::number(const std::string& name, double fallback) const {
  if (!has(name)) return fallback;
  const std::string value = text(name);
  const double number = to_number<double>(value).value_or(-1);
  if (!(number >= 0)) {
    throw UsageError(name + " takes a number that is not negative, not '" + value + "'");
  }
  return number;
}

std::vector<Command> commands() {
  return {
      optimize_command(), explain_command(),     backends_command(),
      compare_command(),  print_command(),       convert_command(),
      extract_command(),  rules_check_command(), sandbox_command(),
  };
}

}  // namespace untwist::cli

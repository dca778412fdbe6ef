// Runs the cases in cases/*.cases. A case is a text graph under a line "## its title", with
// comments that say how to optimise it and what must come out:
//
//   #: backend nhwc              a shipped backend; by default, onnx-fewest
//   #: option left_weights = 0   a line of the backend's [options]
//   #: rules compose cancel      only these of the standard rules
//   #: row my F : elementwise    a domain, and a row of the op table for a function of the graph
//   #: objective bytes
//   #: expect Transpose 1        how many nodes of the main graph have this op
//   #: expect all 1              the transposes, those in bodies and functions too
//   #: holds Transpose(x)        a word that the printed result has
//
// Every result must also compute the same as its input, be optimal, and not change on a second run.
#include <doctest/doctest.h>

#include <filesystem>
#include <sstream>

#include "engine/formats/text/text.hpp"
#include "rules/language/standard.hpp"
#include "tests/support/checks.hpp"

namespace untwist::testing {
namespace {

/// The pieces of `text` that each start with `mark`, without it.
std::vector<std::string> sections(std::string_view text, std::string_view mark) {
  std::vector<std::string> found;
  for (std::size_t at = text.find(mark); at != std::string_view::npos;) {
    const std::size_t start = at + mark.size();
    at = text.find(mark, start);
    found.emplace_back(text.substr(start, at - start));
  }
  return found;
}

Source standard_rule(const std::string& name) {
  for (const EmbeddedFile& file : standard_rule_files()) {
    for (const std::string& rule : sections(file.text, "\nrule ")) {
      if (rule.starts_with(name + ":")) return {name, "untwist-rules 1\nrule " + rule};
    }
  }
  throw std::runtime_error("no standard rule is named " + name);
}

struct Case {
  explicit Case(const std::string& text) {
    for (const std::string& directive : sections(text, "\n#: ")) {
      std::istringstream line(directive.substr(0, directive.find('\n')));
      std::string key;
      std::string word;
      line >> key;
      if (key == "backend") {
        line >> backend;
      } else if (key == "option") {
        std::getline(line, word);
        backend_options += word + "\n";
      } else if (key == "rules") {
        options.rules.emplace();
        while (line >> word) options.rules->push_back(standard_rule(word));
      } else if (key == "row" && line >> word) {
        std::string row;
        std::getline(line, row);
        options.ops.emplace_back("row", "version 1\ndomain " + word + "\n" + row);
      } else if (key == "objective" && line >> word && word == "bytes") {
        options.objective = Objective::bytes;
      } else if (key == "expect" && line >> word) {
        line >> expected.emplace_back(word, -1).second;
      } else if (key == "holds" && line >> word) {
        words.push_back(word);
      } else {
        throw std::runtime_error("unknown directive: " + line.str());
      }
    }
  }

  std::string backend = "onnx-fewest";
  std::string backend_options;
  Options options;
  std::vector<std::pair<std::string, int>> expected;
  std::vector<std::string> words;
};

void run_case(const std::string& text) {
  const std::string title = text.substr(0, text.find('\n'));
  INFO(title);
  const Case given(text);
  const BackendSpec backend =
      BackendSpec::parse({"case.toml", "format = 1\nextends = '" + given.backend +
                                           "'\n[options]\n" + given.backend_options});
  const Model model = parse_text_graph({title, "#" + text});
  const std::vector<TensorPtr> inputs = sample_inputs(model);
  const Checked result = optimize_and_check(model, inputs, backend, given.options);
  const std::string printed = print_text_graph(result.model);
  INFO(printed);
  for (const std::string& word : given.words) CHECK(printed.find(word) != std::string::npos);
  CHECK(result.fault == "");
  CHECK(result.report.optimal);
  CHECK_FALSE(given.expected.empty());
  for (const auto& [op, count] : given.expected) {
    CHECK((op == "all" ? result.report.after.transposes : count_ops(result.model, op)) == count);
  }
  Model again = model;
  optimize(again, backend, given.options);
  CHECK(optimize(again, backend, given.options).after.transposes == result.report.after.transposes);
}

}  // namespace

TEST_CASE("each case gives what it expects") {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(UNTWIST_CASES)) {
    for (const std::string& text : sections(Source::read(file.path()).text(), "\n## ")) {
      CHECK_NOTHROW(run_case(text));
      ++count;
    }
  }
  CHECK(count > 0);
}

}  // namespace untwist::testing

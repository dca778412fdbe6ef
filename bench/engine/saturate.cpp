// Our side of the engine benchmark. It prints the node count, the time and the peak memory as JSON.
//
//   saturate RULES TERMS ITERATIONS REPEATS THREADS
//
// A blank line in TERMS starts another e-graph. Making each graph, adding its terms, running the
// rules and freeing it are timed; parsing is not. Each time is the least of the repeats.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/term.hpp"

namespace {

using namespace untwist;
using namespace untwist::rewrite;

/// A permutation is stored as its decimal digits.
struct Permutation {
  std::array<std::uint32_t, 10> axes{};
  std::uint32_t rank = 0;

  explicit Permutation(Value value) {
    for (std::uint32_t digits = index(value.as_attr()); digits != 0; digits /= 10) {
      axes[rank++] = digits % 10 - 1;
    }
    std::reverse(axes.begin(), axes.begin() + rank);
  }
  AttrId digits() const {
    std::uint32_t all = 0;
    for (std::uint32_t k = 0; k < rank; ++k) all = 10 * all + axes[k] + 1;
    return AttrId{all};
  }
};

void declare_permutes(Language& language) {
  const Type number = language.add_attribute_sort(
      {"number", [](const Literal& literal) {
         const auto* n = std::get_if<std::int64_t>(&literal);
         return n == nullptr ? std::nullopt : std::optional(static_cast<AttrId>(*n));
       }});
  language.add_op({"input", 0, 0, number});
  language.add_op({"permute", 1, 1, number});
  language.add_op({"map", 1, 1, number});
  language.add_op({"zip", 2, 2, number});
  language.add_op({"wall", 2, 2, number});
  const auto identity = [](EGraph&, Arguments a) {
    const Permutation p(a[0]);
    return Value::boolean(std::is_sorted(p.axes.begin(), p.axes.begin() + p.rank));
  };
  const auto inverse = [](EGraph&, Arguments a) {
    const Permutation p(a[0]);
    Permutation result = p;
    for (std::uint32_t k = 0; k < p.rank; ++k) result.axes[p.axes[k]] = k;
    return result.digits();
  };
  const auto compose = [](EGraph&, Arguments a) {
    const Permutation p(a[0]);
    Permutation result(a[1]);
    for (std::uint32_t k = 0; k < result.rank; ++k) result.axes[k] = p.axes[result.axes[k]];
    return result.digits();
  };
  language.add_function({"identity", {number}, kBoolType, identity});
  language.add_function({"inverse", {number}, number, inverse});
  language.add_function({"compose", {number, number}, number, compose});
  language.declare_functions_local();
}

/// The nodes of one graph's terms, children first. Each makes a class, so ids carry over.
using Nodes = std::vector<std::pair<Operator, std::vector<ClassId>>>;

std::vector<Nodes> parse_graphs(Language& language, const Source& source) {
  std::vector<Nodes> graphs;
  const std::string_view text = source.text();
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 2) {
    end = std::min(text.find("\n\n", begin), text.size());
    EGraph parsed;
    add_terms(parsed, language, Source(source.name(), text.substr(begin, end - begin)));
    Nodes& nodes = graphs.emplace_back();
    for (const NodeId node : parsed.nodes()) {
      const std::span<const ClassId> children = parsed.children(node);
      nodes.emplace_back(parsed.head(node), std::vector(children.begin(), children.end()));
    }
  }
  return graphs;
}

std::size_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

/// Runs from when it is made.
class Timer {
 public:
  explicit Timer(clockid_t clock) : clock_(clock) { resume(); }
  void resume() { seconds_ -= now(); }
  /// Returns the time so far.
  double pause() { return seconds_ += now(); }

 private:
  double now() const {
    timespec time{};
    clock_gettime(clock_, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  }

  clockid_t clock_;
  double seconds_ = 0;
};

/// Differs between graphs that differ in any id.
std::uint32_t digest(const EGraph& graph) {
  std::uint32_t hash = 0;
  for (std::uint32_t id = 0; id < graph.node_id_count(); ++id) {
    const NodeId node{id};
    hash = egraph::mix(hash, egraph::pack(index(graph.op(node)), index(graph.class_of(node))));
    for (const ClassId child : graph.children(node)) hash = egraph::mix(hash, index(child));
  }
  return hash;
}

void measure(const std::vector<std::string>& arguments) {
  Language language;
  declare_permutes(language);
  Runner runner(parse_rules(language, Source::read(arguments[0])));
  const std::vector<Nodes> graphs = parse_graphs(language, Source::read(arguments[1]));
  const RunOptions options{.limits = {.iterations = std::stoul(arguments[2])},
                           .threads = static_cast<unsigned>(std::stoul(arguments[4]))};
  double best_cpu = std::numeric_limits<double>::infinity();
  double best_wall = best_cpu;
  std::size_t nodes = 0;
  std::uint32_t hash = 0;
  for (int repeat = std::stoi(arguments[3]); repeat > 0; --repeat) {
    nodes = 0;
    Timer wall(CLOCK_MONOTONIC);
    Timer cpu(CLOCK_PROCESS_CPUTIME_ID);
    for (const Nodes& terms : graphs) {
      EGraph graph;
      for (const auto& [head, children] : terms) graph.add(head, children);
      runner.run(graph, options);
      nodes += graph.node_count();
      if (&terms != &graphs.back()) continue;
      cpu.pause();
      wall.pause();
      hash = digest(graph);
      wall.resume();
      cpu.resume();
    }
    best_cpu = std::min(best_cpu, cpu.pause());
    best_wall = std::min(best_wall, wall.pause());
  }
  fmt::print(R"({{"nodes": {}, "cpu_seconds": {}, "wall_seconds": {}, "peak_bytes": {}, )"
             R"("digest": {}}})"
             "\n",
             nodes, best_cpu, best_wall, peak_bytes(), hash);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6) throw UsageError("usage: saturate RULES TERMS ITERATIONS REPEATS THREADS");
  measure({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 1;
}

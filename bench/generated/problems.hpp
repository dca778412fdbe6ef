// Seeded problems, for the extractor's tests and benchmarks.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "engine/extract/problem.hpp"

namespace untwist::extract::generated {

/// The same numbers with every standard library, unlike the standard distributions.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}
  std::uint32_t below(std::size_t bound) { return static_cast<std::uint32_t>(engine_() % bound); }
  bool one_in(std::uint32_t odds) { return below(odds) == 0; }

 private:
  std::mt19937 engine_;
};

/// Builds problems in which every value has `forms` forms, any of which converts to any other for
/// (0, 1, size, 1). The incumbent runs every free op in form 0.
class Pipeline {
 public:
  explicit Pipeline(std::uint32_t forms) : forms_(forms) {}

  /// An op that reads and writes only `form`. Returns its value.
  std::uint32_t fixed(const std::vector<std::uint32_t>& inputs, std::uint32_t form,
                      double size = 8) {
    return add(inputs, form, form + 1, size);
  }

  /// An op that runs in any form, for (0, 0, 0, 1) unless that is form 0.
  std::uint32_t free(const std::vector<std::uint32_t>& inputs, double size = 8) {
    return add(inputs, 0, forms_, size);
  }

  void output(std::uint32_t value, std::uint32_t form) { problem.roots.push_back(value + form); }

  Problem problem;

 private:
  std::uint32_t add(const std::vector<std::uint32_t>& inputs, std::uint32_t first,
                    std::uint32_t end, double size) {
    const std::uint32_t value = problem.class_count;
    const auto group = static_cast<std::uint32_t>(problem.capacities.size());
    problem.class_count += forms_;
    problem.incumbent.resize(problem.class_count);
    problem.capacities.push_back(1);
    for (std::uint32_t form = first; form < end; ++form) {
      std::vector<std::uint32_t> reads = inputs;
      for (std::uint32_t& read : reads) read += form;
      const std::uint32_t id =
          problem.add_node(value + form, reads, {0, 0, 0, form == first ? 0.0 : 1.0}, group);
      if (form == first) problem.incumbent[value + form] = id;
    }
    for (std::uint32_t from = value; from < value + forms_; ++from) {
      for (std::uint32_t to = value; to < value + forms_; ++to) {
        if (from == to) continue;
        const std::uint32_t id = problem.add_node(to, {&from, 1}, {0, 1, size, 1});
        if (from == value + first) problem.incumbent[to] = id;
      }
    }
    return value;
  }

  std::uint32_t forms_;
};

/// Residual blocks of free ops around fixed ones. Two conversions are needed.
Problem residual_chain(std::uint32_t ops, std::uint32_t forms);

/// One value that every op reads, and one op that reads them all. One conversion is needed.
Problem fan(std::uint32_t ops, std::uint32_t forms);

/// Free ops that each read the last one and three more of the last `window`. One conversion is
/// needed.
Problem dense_skips(std::uint32_t ops, std::uint32_t forms, std::uint32_t window);

/// Any small e-graph: cyclic, with several roots, and at times with groups and costs of many parts.
Problem random_egraph(Dice& dice, std::uint32_t classes);

/// Ops in groups and orbits of conversions, with every irregularity that those can have.
Problem random_orbits(Dice& dice, std::uint32_t ops, std::uint32_t max_forms);

}  // namespace untwist::extract::generated

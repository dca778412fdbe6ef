#include "bench/generated/problems.hpp"

#include <algorithm>

namespace untwist::extract::generated {

Problem residual_chain(std::uint32_t ops, std::uint32_t forms) {
  Pipeline pipeline(forms);
  std::uint32_t value = pipeline.fixed({pipeline.fixed({}, 0)}, 1);
  for (std::uint32_t block = 0; block < ops / 5; ++block) {
    const double size = 8 << (block % 7);
    const std::uint32_t inner = pipeline.free({pipeline.fixed({value}, 1, size)}, size);
    value = pipeline.free({pipeline.free({pipeline.fixed({inner}, 1, size), value}, size)}, size);
  }
  pipeline.output(value, 0);
  return std::move(pipeline.problem);
}

Problem fan(std::uint32_t ops, std::uint32_t forms) {
  Pipeline pipeline(forms);
  const std::uint32_t shared = pipeline.free({pipeline.fixed({}, 1)});
  std::vector<std::uint32_t> branches(ops);
  for (std::uint32_t& branch : branches) branch = pipeline.free({shared});
  pipeline.output(pipeline.free(branches), 0);
  return std::move(pipeline.problem);
}

Problem dense_skips(std::uint32_t ops, std::uint32_t forms, std::uint32_t window) {
  Pipeline pipeline(forms);
  Dice dice(ops);
  std::vector<std::uint32_t> values{pipeline.fixed({}, 1, 16)};
  while (values.size() < ops) {
    std::vector<std::uint32_t> reads{values.back()};
    const std::size_t reach = std::min<std::size_t>(window, values.size());
    for (int k = 0; k < 3; ++k) reads.push_back(values.rbegin()[dice.below(reach)]);
    values.push_back(pipeline.free(reads, values.size() + 1 == ops ? 8 : 16));
  }
  pipeline.output(values.back(), 0);
  return std::move(pipeline.problem);
}

Problem random_egraph(Dice& dice, std::uint32_t classes) {
  Problem problem{.class_count = classes};
  const std::uint32_t parts = dice.one_in(2) ? 1 : 1 + dice.below(4);
  const std::uint32_t top = 2 + dice.below(8), back_odds = 2 + dice.below(8);
  problem.capacities.resize(dice.one_in(2) ? 0 : 1 + dice.below(classes));
  for (std::uint32_t& capacity : problem.capacities) {
    capacity = dice.one_in(20) ? 0 : 1 + dice.below(2);
  }
  for (std::uint32_t eclass = 0; eclass < classes; ++eclass) {
    for (std::uint32_t count = dice.one_in(30) ? 0 : 1 + dice.below(4); count > 0; --count) {
      std::vector<std::uint32_t> reads(eclass < 2 || dice.one_in(12) ? dice.below(2)
                                                                     : 1 + dice.below(3));
      for (std::uint32_t& read : reads) {
        read = dice.below(eclass == 0 || dice.one_in(back_odds) ? classes : eclass);
      }
      Cost cost{};
      for (std::uint32_t part = 0; part < parts; ++part) cost[part] = dice.below(top);
      const bool grouped = !problem.capacities.empty() && dice.one_in(2);
      problem.add_node(eclass, reads, cost,
                       grouped ? dice.below(problem.capacities.size()) : kNone);
    }
  }
  problem.roots.push_back(classes - 1);
  while (!dice.one_in(3)) problem.roots.push_back(dice.below(classes));
  return problem;
}

namespace {

void add_conversions(Problem& problem, Dice& dice, std::uint32_t first, std::uint32_t end) {
  const double size = 1 + dice.below(3);
  for (std::uint32_t from = first; from < end; ++from) {
    for (std::uint32_t to = first; to < end; ++to) {
      if (from == to || dice.one_in(6)) continue;
      const double tie = dice.below(2);
      const Cost cost = dice.one_in(4)    ? Cost{0, 0, 0, tie}
                        : dice.one_in(12) ? Cost{1, 0, 0, 0}
                                          : Cost{0, 1, size, tie};
      problem.add_node(to, {&from, 1}, cost);
    }
  }
}

}  // namespace

Problem random_orbits(Dice& dice, std::uint32_t ops, std::uint32_t max_forms) {
  Problem problem;
  std::vector<std::uint32_t> starts{0};
  const auto any_form = [&](std::uint32_t orbit) {
    return starts[orbit] + dice.below(starts[orbit + 1] - starts[orbit]);
  };
  for (std::uint32_t op = 0; op < ops; ++op) {
    // Now and then an op is a second way to an earlier value, which can close a cycle.
    if (op == 0 || !dice.one_in(10)) {
      starts.push_back(problem.class_count += 1 + dice.below(max_forms));
      add_conversions(problem, dice, starts.rbegin()[1], starts.back());
    }
    const auto last = static_cast<std::uint32_t>(starts.size() - 2);
    const std::uint32_t result = dice.one_in(30) ? dice.below(last + 1) : last;
    std::vector<std::uint32_t> inputs(last == 0 || dice.one_in(8) ? 0 : 1 + dice.below(3));
    for (std::uint32_t& input : inputs) input = dice.one_in(2) ? last - 1 : dice.below(last);
    problem.capacities.push_back(dice.one_in(6) ? 2 : 1);
    for (std::uint32_t count = 1 + dice.below(max_forms); count > 0; --count) {
      std::vector<std::uint32_t> reads = inputs;
      for (std::uint32_t& read : reads) read = any_form(read);
      const double tie = dice.below(2);
      problem.add_node(any_form(result), reads, {0, 0, 0, tie}, op);
    }
  }
  problem.roots.push_back(problem.class_count - 1);
  while (!dice.one_in(3)) problem.roots.push_back(dice.below(problem.class_count));
  return problem;
}

}  // namespace untwist::extract::generated

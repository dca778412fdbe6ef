// A graph with data to run it on.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "engine/tensor/op_table.hpp"

namespace untwist::check {

struct Case {
  Model model;
  /// One for each graph input.
  std::vector<TensorPtr> inputs;
};

/// The kinds of data: small fractions, whole numbers with ties and zeros, wide, and positive.
inline constexpr int kDataKinds = 4;

TensorPtr draw(std::mt19937_64& random, std::uint64_t kind, const std::vector<std::int64_t>& dims,
               DType dtype);

/// Successive seeds give different kinds of data. Seed 0 takes an input's default, if it has one.
/// Throws InputError for an input whose type or rank is unknown.
Case with_inputs(Model model, std::uint64_t seed);

/// The table to run a case with. It has the standard's rows for the standard's ops, whatever
/// `table` says of them, so that a false row cannot vouch for itself.
OpTable table_for_values(const OpTable& table);

}  // namespace untwist::check

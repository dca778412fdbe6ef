// Changes the order in which a model's inputs and outputs are declared.
//
// A boundary's permutation says that the new tensor is the old one, permuted by it. The model's
// metadata keeps it under "untwist.input_layout.NAME" or "untwist.output_layout.NAME", as
// "0,2,3,1", relative to the model that untwist first saw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

enum class Side : std::uint8_t { input, output };

struct Boundary {
  Side side = Side::input;
  /// Into the main graph's inputs or outputs.
  std::size_t index = 0;
  std::string name;
  /// Absent for `free`. May be the identity.
  std::optional<Perm> perm;
};

/// Reads requests of the form NAME=ORDER, or a bare ORDER for every tensor of that side that it
/// fits. ORDER is `free`, a permutation (`0,2,3,1`), or letters (`nhwc`, `ncw`, `ndhwc`), for which
/// the present place of the channels is read from the nearest convolution or pool. Types must have
/// been inferred. Throws UsageError.
std::vector<Boundary> parse_boundaries(const Model& model, const OpTable& table, Side side,
                                       std::span<const std::string> requests);

/// Redeclares the input or output under its name, adds the Transpose that makes up for it, and
/// records it. Types stay true. Does nothing for the identity and for `free`.
void apply_boundary(Model& model, const Boundary& boundary);

/// Only records it, after whatever an earlier run recorded. Whoever changes the value's type must
/// set its Value::new_order too.
void record_boundary(Model& model, Side side, std::string_view name, const Perm& perm);

/// What the metadata holds for the tensor; empty if nothing. Throws InputError if it is malformed.
Perm recorded_boundary(const Model& model, Side side, std::string_view name);

}  // namespace untwist

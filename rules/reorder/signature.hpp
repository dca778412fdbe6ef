// An axis signature: what an op does with its axes, as data. Each kind of op writes one, and one
// solver (axes.cpp) reorders any op by it.
//
// Axes that are one and the same in several tensors share a label. For ReduceSum along axis 1 of a
// rank-3 tensor, with keepdims=0:
//
//   tensors   operand [0 1 2], result [0 2]
//   labels    1 is worked along; all three may be cut into factors
//   listing   each: the new `axes` lists every axis that has a part of label 1
#pragma once

#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {

struct Signature {
  struct Label {
    /// Whether the op works along it, and does not just treat each position alike.
    bool is_worked = false;
    Cut cut = Cut::free;
  };
  struct Use {
    /// Nothing for a tensor that is the same in every order.
    std::optional<Small<int>> labels;
    /// It stays a vector, and takes no size-1 axes.
    bool is_vector = false;
  };
  /// Where the worked labels must stand.
  enum class Placement : std::uint8_t {
    anywhere,
    last,           ///< After all the others, in any order.
    last_in_order,  ///< After all the others, in the order that they have.
    together,       ///< Next to each other.
  };
  /// How the node tells its worked axes.
  enum class Listing : std::uint8_t {
    in_sequence,  ///< One entry for each that it had, in that sequence.
    each,         ///< An entry for each new axis that holds a part of one.
    first,        ///< By the first of those, as they are the last.
    none,         ///< Its extents have an entry for every axis.
  };

  Small<Label> labels;
  /// For each operand of the site, and then each result.
  std::vector<Use> tensors;
  /// Whether an operand may lack leading axes.
  bool broadcasts = false;
  Placement placement = Placement::anywhere;
  Listing listing = Listing::in_sequence;
  /// The element type of that list, if it is an operand.
  DType listing_type = DType::i64;

  /// The op's pads, repeats or sizes: one or more lists with an entry for each label.
  Shape extents;
  /// The entry for an axis to which the op does nothing.
  Dim idle_extent = 1;
  /// Whether the entry for an axis that the operand lacks is the result's size there.
  bool fills = false;
  /// Whether its extents are instead the sizes of its results along the worked label.
  bool lists_pieces = false;

  /// The op to write in another order, if that is not the node's own.
  const OpRow* becomes = nullptr;
};

/// Nothing if the node's axes are not known, or if its kind keeps them in fixed places.
std::optional<Signature> signature_of(const Site& site, const Dialect& dialect);

}  // namespace untwist::rules

// A problem seen as ops that pass values to each other through orbits of classes.
//
// A conversion is a node in no group with one child, or none. Conversions join classes into a
// orbit: one value in several forms. Every other node belongs to an op: its group, or itself
// alone. An op's options are the sets of its nodes that its capacity allows. Once each op has an
// option, each orbit is on its own: it must make the forms that are wanted from those that are
// given.
#pragma once

#include <optional>
#include <vector>

#include "engine/extract/lists.hpp"
#include "engine/extract/steiner.hpp"

namespace untwist::extract {

/// Classes of one orbit, as vertices of its graph.
struct Use {
  Mask given = 0;
  Mask wanted = 0;

  bool operator==(const Use&) const = default;
  Use& operator|=(const Use& other) {
    given |= other.given;
    wanted |= other.wanted;
    return *this;
  }
};

struct Orbits {
  struct Orbit {
    /// The roots, and vertex 0 if a conversion with no child starts from it.
    Use always;
    std::uint32_t vertex_count = 1;
  };

  struct Op {
    /// The incumbent's option is first. The empty one is last, and is not counted if the op is
    /// known to be needed.
    std::uint32_t first_option;
    std::uint32_t option_count;
    std::uint32_t first_pin;
    std::uint32_t end_pin;
  };

  /// Where an op meets an orbit.
  struct Pin {
    std::uint32_t op;
    std::uint32_t orbit;
    /// One Use for each of the op's options starts here.
    std::size_t first_use;
  };

  /// Nothing if an orbit has more roots than a Mask holds, or if the uses would take more than
  /// linear memory, as when an op has very many nodes that each read other orbits.
  static std::optional<Orbits> of(const Problem& problem, Ids incumbent);

  Ids nodes_of(const Op& op, std::uint32_t option) const {
    const std::uint32_t* start = &option_starts[op.first_option + option];
    return {option_nodes.data() + start[0], option_nodes.data() + start[1]};
  }

  std::span<const Use> uses_of(const Pin& pin) const {
    return {uses.data() + pin.first_use, ops[pin.op].option_count};
  }

  std::vector<Orbit> orbits;
  std::vector<Op> ops;
  std::vector<Pin> pins;
  std::vector<Use> uses;
  std::vector<std::uint32_t> option_starts{0}, option_nodes;
  /// By class.
  std::vector<std::uint32_t> orbit_of, vertex_of;
  /// By orbit.
  Lists conversions, pins_of;
  /// False if options were left out: an op had too many, or touched a class that no Mask holds.
  bool complete = true;
};

}  // namespace untwist::extract

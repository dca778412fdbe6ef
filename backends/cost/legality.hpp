// What speaks against writing a node, whatever it would save. What a node costs is in prices.hpp.
#pragma once

#include "backends/cost/limits.hpp"
#include "rules/language/site.hpp"

namespace untwist {

struct Objections {
  /// Of the gravest limit of the backend that it breaks.
  Penalty penalty = Penalty::none;
  /// The opset has no such node, runtimes have no kernel for it, or it fails on an empty tensor.
  bool is_invalid = false;
  /// Its kernel rearranges more by itself than the backend's max_hidden_bytes.
  bool is_slow = false;
  /// If its kernel works row by row on more than that: by what factor the rows are too short.
  double shortness = 0;

  bool breaks_limit() const { return penalty != Penalty::none; }
  Objections& operator|=(const Objections& other);
};

class Legality {
 public:
  /// The backend and the table must outlive it. `opset` is the model's standard one.
  Legality(const BackendSpec& backend, const OpTable& table, std::int64_t opset);

  /// `view` is one of the ops that spell a movement.
  Objections to_movement(const NodeView& view) const;
  /// `view` shows `site`.
  Objections to_op(const NodeView& view, const rules::Site& site) const;

 private:
  Objections to_limits(const NodeView& view) const;

  const BackendSpec& backend_;
  const OpTable& table_;
  std::int64_t opset_;
  double max_hidden_bytes_;
};

}  // namespace untwist

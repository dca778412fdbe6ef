// An e-node's op, as limits and costs see it.
#pragma once

#include <vector>

#include "backends/cost/node_view.hpp"
#include "rules/language/site.hpp"

namespace untwist {

/// Holds what the view refers to, besides the site.
class ViewedSite {
 public:
  explicit ViewedSite(const rules::Site& site) : site_(site) {
    const std::size_t count = site.operand_count();
    if (count == 0 || site.operation.input_of(count - 1) < count) return;
    for (std::size_t k = 0; k < count; ++k) {
      spread_.resize(site.operation.input_of(k));
      spread_.push_back(site.types[k]);
    }
  }

  NodeView view() const {
    const Node& node = site_.operation.node;
    const std::span<const TensorType> types = site_.types;
    return {node.domain,
            node.op,
            site_.row,
            node.layout.is_standard() ? nullptr : &node.layout,
            spread_.empty() ? types.first(site_.operand_count()) : std::span(spread_),
            types.subspan(site_.operand_count()),
            site_.axes ? std::span(*site_.axes) : std::span<const std::int64_t>()};
  }

 private:
  const rules::Site& site_;
  /// The operands' types by the node's inputs, where any input is left out or lifted.
  std::vector<TensorType> spread_;
};

}  // namespace untwist

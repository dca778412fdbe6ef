// A Reshape of [H] to [H / 7, 7] runs only if 7 divides H. Its first size is a symbol of its own,
// say S, and from then on H is written as 7 * S. So the Reshape is seen to be a view, and the two
// factors can be followed and joined again.
#include <algorithm>

#include "engine/tensor/inference/walker.hpp"

namespace untwist {
namespace {

/// 0 if the table of symbols is full.
Dim quotient(inference::Sizes& sizes, const Dim& whole, std::int64_t divisor) try {
  return sizes.floor_divide(whole, 0, divisor);
} catch (const inference::OutOfSymbols&) {
  return 0;
}

void restate_sizes(std::span<Dim> sizes, std::span<const SplitSize> splits) {
  for (Dim& size : sizes) {
    for (const auto& [whole, pieces] : splits) {
      while (std::ranges::count(size.symbols(), whole) > 0) {
        const auto restated = size.over(Dim::of(whole))->times(pieces);
        if (!restated) break;
        size = *restated;
      }
    }
  }
}

}  // namespace

void restate(Graph& graph, std::span<const SplitSize> splits) {
  for (GraphValue& value : graph.values) {
    if (value.type.shape) restate_sizes(*value.type.shape, splits);
    if (value.elements) restate_sizes(*value.elements, splits);
  }
}

namespace inference {

/// Each quotient is rounded down, so the counts of elements are equal only if none has a remainder.
void Walker::note_splits(Graph& graph, const Node& reshape) {
  constexpr std::size_t kMostSplits = 64;
  if (reshape.input(0) == kNoValue || reshape.outputs.empty() || reshape.outputs[0] == kNoValue ||
      splits_->size() >= kMostSplits) {
    return;
  }
  const auto& from = graph.values[reshape.inputs[0]].type.shape;
  const auto& to = graph.values[reshape.outputs[0]].type.shape;
  if (!from || !to || is_static(*from) || element_count(*from) == element_count(*to)) return;
  std::vector<SplitSize> found;
  for (const Dim& whole : *from) {
    for (const Dim& piece : *to) {
      if (!whole.is_symbol() || !piece.is_static() || piece.coefficient() < 2) continue;
      const Dim count = quotient(sizes_, whole, piece.coefficient());
      if (!count.is_symbol() || count == whole || std::ranges::count(*to, count) == 0) continue;
      found.push_back({whole.symbols()[0], *count.times(piece)});
      break;
    }
  }
  Shape before = *from;
  Shape after = *to;
  restate_sizes(before, found);
  restate_sizes(after, found);
  if (!element_count(before) || element_count(before) != element_count(after)) return;
  restate(graph, found);
  splits_->insert(splits_->end(), found.begin(), found.end());
}

/// The graph's inputs and outputs keep the names of their sizes.
void Walker::restore_wholes(Graph& graph) const {
  for (auto split = splits_->rbegin(); split != splits_->rend(); ++split) {
    for (const auto* side : {&graph.inputs, &graph.outputs}) {
      for (const ValueId value : *side) {
        auto& shape = graph.values[value].type.shape;
        for (Dim& size : shape ? std::span(*shape) : std::span<Dim>()) {
          const auto rest = size.is_static() ? std::nullopt : size.over(split->pieces);
          if (rest) size = *rest->times(Dim::of(split->whole));
        }
      }
    }
  }
}

}  // namespace inference
}  // namespace untwist

#include "rules/reorder/signature.hpp"

#include <algorithm>

namespace untwist::rules {
namespace {

using Listing = Signature::Listing;
using Placement = Signature::Placement;

/// Each step says whether the node fits it.
class Signer {
 public:
  Signer(const Site& site, const Dialect& dialect) : site_(site), dialect_(dialect) {
    it_.tensors.resize(site.types.size());
  }

  std::optional<Signature> run() {
    if (!site_.axes || !site_.types.front().shape || !site_.types[first_result()].shape) return {};
    it_.labels.resize(site_.shape(first_result()).size());
    return sign() ? std::optional(std::move(it_)) : std::nullopt;
  }

 private:
  bool sign() {
    const OpRow& row = *site_.row;
    if (row.kind == OpKind::global_pool) return global_pool();
    if (!site_.operation.node.layout.is_standard()) return false;
    const Cut joint = dialect_.features.interleave ? Cut::outer : Cut::whole;
    switch (row.kind) {
      case OpKind::elementwise: return elementwise();
      case OpKind::quantize: return quantize();
      case OpKind::along: return along();
      case OpKind::concat: return work_along(joint) && share_labels();
      case OpKind::split: return split(joint);
      case OpKind::pad: return pad();
      case OpKind::tile: return tile();
      case OpKind::expand: return expand();
      case OpKind::reduce: return reduce(*site_.axes, row.axes.scalar ? Cut::whole : Cut::free);
      case OpKind::trailing: return trailing(Placement::last, Cut::free);
      case OpKind::trailing_fixed: return trailing(Placement::last_in_order, Cut::whole);
      case OpKind::gather: return gather();
      case OpKind::wall:
      case OpKind::transpose:
      case OpKind::view:
      case OpKind::shape:
      case OpKind::global_pool:
      case OpKind::matmul:
      case OpKind::gemm:
      case OpKind::conv:
      case OpKind::conv_transpose:
      case OpKind::pool:
      case OpKind::channelwise: break;
    }
    return false;
  }

  // The kinds.

  bool elementwise() {
    it_.broadcasts = true;
    if (!work_along(Cut::whole) || !share_labels()) return false;
    // A scale that is worked out from all elements is the same in every order.
    for (std::size_t k = first_result() + 1; k < site_.types.size(); ++k) {
      if (site_.types[k].shape == Shape{}) it_.tensors[k] = {};
    }
    return true;
  }

  bool quantize() {
    bool has_channels = is_blocked();
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      has_channels |= site_.role(k) == Role::channel && !is_single(site_.types[k]);
    }
    return (!has_channels || work_along(is_blocked() ? Cut::whole : Cut::within)) && share_labels();
  }

  bool along() {
    // Slice wants its axes in the type of its bounds.
    if (site_.operand_count() > 1 && site_.role(1) == Role::fixed &&
        site_.types[1].dtype == DType::i32) {
      it_.listing_type = DType::i32;
    }
    return work_along(Cut::whole) && share_labels();
  }

  bool split(Cut joint) {
    // Its sizes scale with its axis only if they are listed, or are all equal.
    const auto sizes = site_.extents();
    const auto results = std::span(site_.types).subspan(first_result());
    it_.lists_pieces = sizes && !sizes->empty();
    const bool is_even = sizes && std::ranges::count(results, results[0]) == std::ssize(results);
    return work_along(it_.lists_pieces || is_even ? joint : Cut::whole) && share_labels();
  }

  bool pad() {
    const auto pads = site_.extents();
    const std::size_t count = site_.axes->size();
    if (!pads || pads->size() != 2 * count || site_.shape(0).size() != rank()) return false;
    it_.listing = Listing::none;
    it_.idle_extent = 0;
    it_.extents.assign(2 * rank(), it_.idle_extent);
    for (std::size_t k = 0; k < pads->size(); ++k) {
      it_.extents[k / count * rank() + (*site_.axes)[k % count]] = (*pads)[k];
    }
    return work_along_extents() && share_labels();
  }

  bool tile() {
    const auto repeats = site_.extents();
    if (!repeats || repeats->size() != rank()) return false;
    it_.extents = *repeats;
    return work_along_extents() && share_labels();
  }

  bool expand() {
    const auto sizes = site_.extents();
    if (!sizes || sizes->size() > rank()) return false;
    it_.broadcasts = it_.fills = true;
    it_.extents = *sizes;
    it_.extents.insert(it_.extents.begin(), rank() - sizes->size(), Dim(1));
    return share_labels();
  }

  bool reduce(std::span<const std::int64_t> axes, Cut cut) {
    it_.labels.resize(site_.shape(0).size());
    it_.listing = Listing::each;
    if (!work_along(axes, cut) || !share_labels()) return false;
    for (std::size_t k = first_result(); k < site_.types.size(); ++k) {
      auto& labels = it_.tensors[k].labels;
      if (!labels || !site_.types[k].shape || site_.shape(k).size() >= rank()) continue;
      const auto is_reduced = [&](int label) { return it_.labels[label].is_worked; };
      labels->erase(std::remove_if(labels->begin(), labels->end(), is_reduced), labels->end());
    }
    return true;
  }

  bool global_pool() {
    const Layout& layout = site_.operation.node.layout;
    const Perm* stored = layout.input(0);
    Perm spatial;
    for (std::int64_t k = 0; k < std::ssize(site_.shape(0)); ++k) {
      if ((stored != nullptr ? (*stored)[k] : k) >= 2) spatial.push_back(k);
    }
    it_.becomes = dialect_.row("", site_.row->equivalent);
    // A reduction with no axes would reduce them all.
    return layout.inputs == layout.outputs && it_.becomes != nullptr && !spatial.empty() &&
           reduce(spatial, Cut::free);
  }

  bool trailing(Placement placement, Cut cut) {
    it_.broadcasts = placement == Placement::last;
    it_.placement = placement;
    it_.listing = Listing::first;
    return work_along(cut) && share_labels();
  }

  /// The labels run: the data's axes up to the gathered one, the indices', the data's others.
  bool gather() {
    if (site_.axes->size() != 1 || site_.types.size() != 3 || !site_.types[1].shape) return false;
    it_.labels.emplace_back();
    it_.placement = Placement::together;
    const std::size_t axis = site_.axes->front();
    const std::size_t end = axis + 1 + site_.shape(1).size();
    if (end > rank() || !work_along(Cut::whole)) return false;
    for (std::size_t label = axis; label < end; ++label) it_.labels[label].is_worked = true;
    Small<int> data = label_range(0, rank());
    Small<int> result = data;
    data.erase(data.begin() + axis + 1, data.begin() + end);
    result.erase(result.begin() + axis);
    it_.tensors = {{data}, {label_range(axis + 1, end)}, {result}};
    return true;
  }

  // What the kinds share.

  std::size_t rank() const { return it_.labels.size(); }
  std::size_t first_result() const { return site_.operand_count(); }
  bool is_blocked() const { return site_.operation.node.int_or("block_size", 0) > 0; }

  bool work_along(Cut cut) { return work_along(*site_.axes, cut); }
  bool work_along(std::span<const std::int64_t> axes, Cut cut) {
    for (const std::int64_t axis : axes) {
      if (axis >= std::ssize(it_.labels)) return false;
      it_.labels[axis] = {true, cut};
    }
    return true;
  }

  bool work_along_extents() {
    for (std::size_t k = 0; k < it_.extents.size(); ++k) {
      if (it_.extents[k] != it_.idle_extent) it_.labels[k % rank()] = {true, Cut::whole};
    }
    return true;
  }

  /// Gives the results and the data operands all the labels, and a channel operand the worked one.
  bool share_labels() {
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      const auto& shape = site_.types[k].shape;
      if (site_.role(k) == Role::channel && !is_blocked()) {
        if (is_single(site_.types[k])) continue;
        if (site_.axes->size() != 1) return false;
        it_.tensors[k] = {Small<int>{static_cast<int>(site_.axes->front())}, true};
      } else if (site_.role(k) != Role::fixed) {
        const bool is_narrow = it_.broadcasts && shape && shape->size() < rank();
        it_.tensors[k] = {label_range(is_narrow ? rank() - shape->size() : 0, rank())};
      }
    }
    for (std::size_t k = 0; k < site_.operation.results.size(); ++k) {
      if (site_.operation.results[k]) it_.tensors[first_result() + k] = {label_range(0, rank())};
    }
    return true;
  }

  const Site& site_;
  const Dialect& dialect_;
  Signature it_;
};

}  // namespace

std::optional<Signature> signature_of(const Site& site, const Dialect& dialect) {
  return Signer(site, dialect).run();
}

}  // namespace untwist::rules

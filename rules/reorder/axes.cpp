// The solver that reorders any op by its axis signature (signature.hpp).
//
// The signature gives each axis a label. The trigger orders the labels that its tensor has; the
// others keep their places. The order is then bent to what the op demands (trailing axes stay
// last, a gather's index axes stay together), and every tensor and attribute follows it.
#include <algorithm>

#include "rules/reorder/signature.hpp"

namespace untwist::rules {
namespace {

using Listing = Signature::Listing;
using Placement = Signature::Placement;

std::size_t non_unit_rank(const TensorType& type) {
  return type.shape ? type.shape->size() - std::ranges::count(*type.shape, Dim(1)) : 0;
}

class AxisReordering {
 public:
  AxisReordering(const Site& site, const Signature& signature, const Trigger& trigger,
                 const Dialect& dialect)
      : site_(site),
        signature_(signature),
        trigger_(trigger),
        rank_(signature.labels.size()),
        max_rank_(dialect.rank_limit(*site.row)),
        map_(site, rank_) {}

  std::optional<Reordering> run() {
    if (!describe() || !leads()) return {};
    auto order = map_.follow(trigger_);
    if (!order) return {};
    constrain(*order, [](Part part) { return part.label; });
    map_.heal(*order);
    // An op on constants takes any shape that its reader wants, so that no reshape has to run.
    regroups_ = map_.is_factored() || (trigger_.shuffle.empty() && is_on_constants());
    if (!group(*order) || !place_missing(*order)) return {};
    constrain(axes_, [](const Axis& axis) { return axis.empty() ? -1 : axis.front().label; });
    const bool was_shrunk = shrink();

    Reordering result = unmoved(site_);
    // A quantiser must have the very shape of the op beside it, so none stands for the others.
    result.factored = (map_.is_factored() || was_shrunk) && site_.row->kind != OpKind::quantize;
    for (std::size_t tensor = 0; tensor < site_.types.size(); ++tensor) {
      if (map_.is_named(tensor)) move(tensor, result);
    }
    const bool changes =
        trigger_.shuffle.empty() ? result.site.types != site_.types : moves_elements(result);
    if (!changes || !renumber(result.site)) return {};
    return result;
  }

 private:
  // Labelling.

  bool describe() {
    for (int label = 0; label < map_.label_count(); ++label)
      map_.limit(label, signature_.labels[label].cut);
    for (std::size_t tensor = 0; tensor < site_.types.size(); ++tensor) {
      const auto& labels = signature_.tensors[tensor].labels;
      if (labels && !map_.name(tensor, *labels)) return false;
    }
    return true;
  }

  bool is_worked(int label) const { return signature_.labels[label].is_worked; }
  bool is_on_constants() const { return std::ranges::count(site_.constancy, Constancy::live) == 0; }
  bool is_together() const { return signature_.placement == Placement::together; }
  bool is_trailing() const { return signature_.placement != Placement::anywhere && !is_together(); }

  /// Whether each operand brings axes of its own, as a Gather's two do.
  bool has_separate_operands() const {
    const Signature::Use& first = signature_.tensors[site_.row->subject()];
    const auto differs = [&](const Signature::Use& use) {
      return use.labels && !use.is_vector && use.labels != first.labels;
    };
    return !signature_.broadcasts &&
           std::ranges::any_of(std::span(signature_.tensors).first(site_.operand_count()), differs);
  }

  /// Whether the trigger's tensor may set the order. A broadcast operand may not: every op that
  /// reads a shared mask or bias would then be tried in each order that any of them has.
  bool leads() const {
    const std::size_t own = non_unit_rank(site_.types[trigger_.tensor]);
    if (own == 0) return false;
    if (trigger_.tensor >= site_.operand_count() || has_separate_operands()) return true;
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      const bool live = site_.constancy[k] == Constancy::live;
      if (live && map_.is_named(k) && non_unit_rank(site_.types[k]) > own) return false;
    }
    return true;
  }

  // Ordering.

  /// Moves what the op works along to where the op needs it.
  template <class List, class LabelOf>
  void constrain(List& list, LabelOf label_of) const {
    const auto works = [&](const auto& item) {
      return label_of(item) >= 0 && is_worked(label_of(item));
    };
    if (is_trailing()) {
      const auto tail = std::stable_partition(list.begin(), list.end(), std::not_fn(works));
      if (signature_.placement == Placement::last_in_order)
        std::ranges::sort(tail, list.end(), {}, label_of);
    } else if (is_together()) {
      const auto first = std::find_if(list.begin(), list.end(), [&](const auto& item) {
        return works(item) && map_.has(trigger_.tensor, label_of(item));
      });
      if (first == list.end()) return;
      std::stable_partition(list.begin(), first, std::not_fn(works));
      std::stable_partition(first, list.end(), works);
    }
  }

  bool can_merge(Part a, Part b) const {
    const auto loose = [&](Part part) {
      return map_.cut(part.label) == Cut::free ||
             (map_.cut(part.label) == Cut::outer && part.index > 0);
    };
    const auto worked = [&](Part part) {
      return is_worked(part.label) && map_.cut(part.label) == Cut::free;
    };
    return loose(a) && loose(b) && worked(a) == worked(b) && map_.go_together(a, b);
  }

  /// Makes axes of the parts. Whole axes stay as they are. Factors merge as the trigger's shape
  /// has them, so that neighbours agree on shapes.
  bool group(const Small<Part>& order) {
    Dim before;
    axes_.reserve(order.size() + rank_);
    for (const Part part : order) {
      const bool within = map_.cut(part.label) == Cut::within;
      bool joins = false;
      if (!axes_.empty() && regroups_) {
        const Part last = axes_.back().back();
        const bool wanted =
            !has_border(trigger_.shape, before) || (is_trailing() && is_worked(part.label));
        joins = within ? last.label == part.label : wanted && can_merge(last, part);
      }
      if (within && !joins && find_axis(axes_, part.label) >= 0) return false;
      if (!joins) axes_.emplace_back();
      axes_.back().push_back(part);
      before = *before.times(map_.size(trigger_.tensor, part));
    }
    return true;
  }

  bool is_idle(int label) const {
    return map_.is_unit(label) && map_.cut(label) == Cut::free && !is_worked(label);
  }

  /// Loses as few axes as it takes to keep within the rank limit. Says whether it lost any.
  bool shrink() {
    const auto is_too_high = [&] {
      for (std::size_t tensor = 0; axes_.size() > max_rank_ && tensor < site_.types.size();
           ++tensor) {
        if (map_.is_named(tensor) && axes_of(tensor).size() > max_rank_) return true;
      }
      return false;
    };
    const std::size_t before = axes_.size();
    while (is_too_high() &&
           lose_an_axis(
               axes_, [&](const Axis& axis) { return axis.empty() || is_idle(axis.front().label); },
               [&](Part a, Part b) { return can_merge(a, b); })) {
    }
    return axes_.size() < before;
  }

  static int find_axis(std::span<const Axis> axes, int label, int index = -1) {
    for (int k = 0; k < std::ssize(axes); ++k) {
      for (const Part part : axes[k]) {
        if (part.label == label && (index < 0 || part.index == index)) return k;
      }
    }
    return -1;
  }

  /// Places the labels that the trigger has no part of: where its shape has size-1 axes, if it
  /// shows that, and otherwise where they were.
  bool place_missing(const Small<Part>& order) {
    Small<int> missing;
    for (int label = 0; label < map_.label_count(); ++label) {
      if (std::ranges::count(order, label, &Part::label) > 0) continue;
      // A move of size-1 axes says nothing of where a longer axis should go.
      if (trigger_.shuffle.empty() && !map_.is_unit(label)) return false;
      missing.push_back(label);
    }
    if (!copy_units(missing) && trigger_.shuffle.empty()) return false;
    for (const int label : missing) {
      if (find_axis(axes_, label) >= 0 || (is_idle(label) && regroups_)) continue;
      axes_.insert(axes_.begin() + std::min<std::size_t>(label, axes_.size()), Axis{Part{label}});
    }
    return true;
  }

  bool copy_units(const Small<int>& missing) {
    Small<int> units;
    for (const int label : missing) {
      if (map_.has(trigger_.tensor, label)) units.push_back(label);
    }
    const bool may_differ =
        regroups_ && !has_separate_operands() && trigger_.shape.size() <= max_rank_;
    if (!may_differ && axes_.size() + units.size() != trigger_.shape.size()) return false;
    std::vector<Axis> placed;
    placed.reserve(trigger_.shape.size());
    auto axis = axes_.begin();
    auto unit = units.begin();
    for (const Dim& size : trigger_.shape) {
      if (size == 1) {
        placed.push_back(unit == units.end() ? Axis{} : Axis{Part{*unit++}});
      } else if (axis != axes_.end() && map_.size(trigger_.tensor, *axis) == size) {
        placed.push_back(*axis++);
      } else {
        return false;
      }
    }
    axes_ = std::move(placed);
    return true;
  }

  // Following.

  std::vector<Axis> axes_of(std::size_t tensor) const {
    std::vector<Axis> own;
    own.reserve(axes_.size());
    for (const Axis& axis : axes_) {
      const bool padded =
          signature_.broadcasts || (axis.empty() && !signature_.tensors[tensor].is_vector);
      if (padded || (!axis.empty() && map_.has(tensor, axis.front().label))) own.push_back(axis);
    }
    return own;
  }

  bool is_worked(const Axis& axis) const { return !axis.empty() && is_worked(axis.front().label); }

  void move(std::size_t tensor, Reordering& result) const {
    const std::size_t old_rank = site_.shape(tensor).size();
    const bool narrower = signature_.broadcasts && old_rank < rank_;
    if (narrower && is_single(site_.types[tensor]) && old_rank <= axes_.size()) return;
    map_.move(tensor, axes_of(tensor), result);
    if (!narrower) return;
    const auto worked = [&](const Axis& axis) { return is_worked(axis); };
    strip_units(*result.site.types[tensor].shape, std::ranges::count_if(axes_, worked));
  }

  /// The new places, in the first data operand, of the axes that the op works along.
  std::vector<std::int64_t> new_working_axes() const {
    const std::vector<Axis> first = axes_of(site_.row->subject());
    std::vector<std::int64_t> places;
    if (signature_.listing != Listing::in_sequence) {
      for (int k = 0; k < std::ssize(first); ++k) {
        if (signature_.listing == Listing::none || is_worked(first[k])) places.push_back(k);
      }
      return places;
    }
    for (const std::int64_t axis : *site_.axes) {
      if (axis < map_.label_count() && is_worked(static_cast<int>(axis))) {
        places.push_back(find_axis(first, static_cast<int>(axis), 0));
      }
    }
    return places;
  }

  bool renumber(Site& site) const {
    site.axes = new_working_axes();
    if (signature_.becomes != nullptr) {
      site.row = signature_.becomes;
      site.operation.node = {site.row->name};
    }
    const Parameter& where = site.row->axes;
    // The op may count its axes from the end, so a new rank is as much a change as a new place.
    const bool same = site.axes == site_.axes && site.row == site_.row && axes_.size() == rank_ &&
                      site.shape(0).size() == site_.shape(0).size();
    if (signature_.listing == Listing::none) {
      std::erase_if(site.operation.lifted, [&](auto& each) { return each.input == where.input; });
    } else if (!site.axes->empty() && !same) {
      if (where.input < 0 && where.attribute.empty() && !is_trailing()) return false;
      Shape numbers(site.axes->begin(), site.axes->end());
      if (signature_.listing == Listing::first) numbers.resize(1);
      site.operation.set(where, std::move(numbers), signature_.listing_type);
    }
    if (auto extents = new_extents(); !extents.empty()) {
      site.operation.set(site.row->extents, std::move(extents));
    }
    return true;
  }

  Shape new_extents() const {
    Shape extents;
    const std::size_t result = site_.operand_count();
    if (signature_.lists_pieces) {
      const Part outer{static_cast<int>(site_.axes->front())};
      for (std::size_t k = result; map_.part_count(outer.label) > 1 && k < site_.types.size();
           ++k) {
        extents.push_back(map_.size(k, outer));
      }
    }
    for (std::size_t list = 0; list < signature_.extents.size(); list += rank_) {
      for (const Axis& axis : axes_) {
        if (!axis.empty() && map_.cut(axis.front().label) == Cut::whole) {
          extents.push_back(signature_.extents[list + axis.front().label]);
        } else if (signature_.fills && (result == 0 || map_.size(0, axis) == 1)) {
          extents.push_back(map_.size(result, axis));
        } else {
          extents.push_back(signature_.idle_extent);
        }
      }
    }
    return extents;
  }

  const Site& site_;
  const Signature& signature_;
  const Trigger& trigger_;
  const std::size_t rank_, max_rank_;
  AxisMap map_;
  /// Whether axes may merge, and those of size 1 come and go, as the trigger's shape has them.
  bool regroups_ = false;
  /// The new order.
  std::vector<Axis> axes_;
};

}  // namespace

std::optional<Reordering> reorder_axes(const Site& site, const Trigger& trigger,
                                       const Dialect& dialect) {
  if (site.row->kind == OpKind::pad && !site.extents()) {
    return reorder_listed_pads(site, trigger, dialect);
  }
  const auto signature = signature_of(site, dialect);
  return signature ? AxisReordering(site, *signature, trigger, dialect).run() : std::nullopt;
}

}  // namespace untwist::rules

// Reordering an op whose axes may stand anywhere.
//
// The op's row gives each axis a label. The trigger orders the labels that its tensor has; the
// others keep their places. The order is then bent to what the op demands (trailing axes stay
// last, a gather's index axes stay together), and every tensor and attribute follows it.
#include <algorithm>

#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {
namespace {

std::size_t non_unit_rank(const TensorType& type) {
  return type.shape ? type.shape->size() - std::ranges::count(*type.shape, Dim(1)) : 0;
}

bool is_reduction(OpKind kind) { return kind == OpKind::reduce || kind == OpKind::global_pool; }
bool is_trailing(OpKind kind) { return kind == OpKind::trailing || kind == OpKind::trailing_fixed; }
bool broadcasts(OpKind kind) {
  return kind == OpKind::elementwise || kind == OpKind::expand || kind == OpKind::trailing;
}

/// The rank that the labels span: that of the widest tensor.
std::optional<std::size_t> label_count(const Site& site) {
  const auto& first = site.types.front().shape;
  const auto& result = site.types[site.operand_count()].shape;
  if (!first || !result) return {};
  if (site.row->kind == OpKind::gather) return result->size() + 1;
  return is_reduction(site.row->kind) ? first->size() : result->size();
}

class AxisReordering {
 public:
  AxisReordering(const Site& site, const Trigger& trigger, const Dialect& dialect, std::size_t rank)
      : site_(site),
        trigger_(trigger),
        dialect_(dialect),
        kind_(site.row->kind),
        rank_(rank),
        map_(site, rank),
        works_(rank, false) {}

  std::optional<Reordering> run() {
    if (!describe() || !leads()) return {};
    auto order = map_.follow(trigger_);
    if (!order) return {};
    constrain(*order, [](Part part) { return part.label; });
    map_.heal(*order);
    if (!group(*order, false)) return {};
    if (axes_.size() > dialect_.features.max_rank) group(*order, true);
    if (!place_missing(*order)) return {};
    constrain(axes_, [](const Axis& axis) { return axis.empty() ? -1 : axis.front().label; });

    Reordering result = unmoved(site_);
    result.factored = map_.is_factored();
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
    if (!site_.axes || !mark_working_axes()) return false;
    if (kind_ == OpKind::gather) return name_gather();
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      if (!name_operand(k)) return false;
    }
    for (std::size_t k = 0; k < site_.operation.results.size(); ++k) {
      if (site_.operation.results[k] && !name_result(site_.operand_count() + k)) return false;
    }
    return true;
  }

  /// Finds the labels that the op works along, and how they may be cut.
  bool mark_working_axes() {
    const Layout& layout = site_.operation.node.layout;
    if (kind_ == OpKind::global_pool) {
      const Perm* stored = layout.inputs.empty() ? nullptr : layout.inputs.data();
      if (layout.inputs != layout.outputs) return false;
      for (std::size_t k = 0; k < rank_; ++k) works_[k] = (stored ? (*stored)[k] : k) >= 2;
      return true;
    }
    if (!layout.is_standard()) return false;
    if (kind_ == OpKind::pad || kind_ == OpKind::tile || kind_ == OpKind::expand) {
      return mark_extents();
    }
    if (kind_ == OpKind::quantize && !has_channels()) return true;
    for (const std::int64_t axis : *site_.axes) {
      if (axis >= std::ssize(works_)) return false;
      works_[axis] = true;
      map_.limit(static_cast<int>(axis), cut_of_working_axis());
    }
    return true;
  }

  bool mark_extents() {
    extents_ = site_.extents();
    if (!extents_) return false;
    if (kind_ == OpKind::expand) {
      if (extents_->size() > rank_) return false;
      extents_->insert(extents_->begin(), rank_ - extents_->size(), Dim(1));
      return true;
    }
    const bool pads = kind_ == OpKind::pad;
    const std::size_t count = pads ? site_.axes->size() : rank_;
    if (extents_->size() != (pads ? 2 * count : count)) return false;
    Shape every(pads ? 2 * rank_ : rank_, Dim(0));
    for (std::size_t k = 0; k < count; ++k) {
      const std::size_t axis = pads ? (*site_.axes)[k] : k;
      every[axis] = (*extents_)[k];
      if (pads) every[rank_ + axis] = (*extents_)[count + k];
      works_[axis] = pads ? every[axis] != 0 || every[rank_ + axis] != 0 : every[axis] != 1;
      if (works_[axis]) map_.limit(static_cast<int>(axis), Cut::whole);
    }
    extents_ = std::move(every);
    return true;
  }

  Cut cut_of_working_axis() const {
    switch (kind_) {
      case OpKind::reduce: return site_.row->axes.scalar ? Cut::whole : Cut::free;
      case OpKind::trailing: return Cut::free;
      case OpKind::quantize: return is_blocked() ? Cut::whole : Cut::within;
      case OpKind::concat: return dialect_.features.interleave ? Cut::outer : Cut::whole;
      case OpKind::split:
        return dialect_.features.interleave && has_plain_cuts() ? Cut::outer : Cut::whole;
      default: return Cut::whole;
    }
  }

  /// Whether a Split's sizes are listed or all equal, so that they scale with its axis.
  bool has_plain_cuts() const {
    const auto sizes = site_.extents();
    const auto results = std::span(site_.types).subspan(site_.operand_count());
    return sizes &&
           (!sizes->empty() || std::ranges::count(results, results.front()) == std::ssize(results));
  }

  bool is_blocked() const { return site_.operation.node.int_or("block_size", 0) > 0; }

  bool has_channels() const {
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      if (site_.role(k) == Role::channel && !is_single(site_.types[k])) return true;
    }
    return is_blocked();
  }

  bool name_operand(std::size_t k) {
    const TensorType& type = site_.types[k];
    if (site_.role(k) == Role::fixed) return true;
    if (site_.role(k) == Role::channel && !is_blocked()) {
      return is_single(type) ||
             (site_.axes->size() == 1 && map_.name(k, {static_cast<int>(site_.axes->front())}));
    }
    const bool narrower = broadcasts(kind_) && type.shape && type.shape->size() < rank_;
    return map_.name(k, label_range(narrower ? rank_ - type.shape->size() : 0, rank_));
  }

  bool name_result(std::size_t tensor) {
    Small<int> labels = label_range(0, rank_);
    const auto& shape = site_.types[tensor].shape;
    // A scale that is worked out from all elements is the same in every order.
    if (kind_ == OpKind::elementwise && tensor > site_.operand_count() && shape == Shape{}) {
      return true;
    }
    if (is_reduction(kind_) && shape && shape->size() < rank_) {
      const auto reduced = [&](int label) { return works_[label]; };
      labels.erase(std::remove_if(labels.begin(), labels.end(), reduced), labels.end());
    }
    return map_.name(tensor, std::move(labels));
  }

  /// The labels run: the data's axes up to the gathered one, the indices', the data's others.
  bool name_gather() {
    if (site_.axes->size() != 1 || site_.types.size() != 3 || !site_.types[1].shape) return false;
    const std::size_t axis = site_.axes->front();
    const std::size_t end = axis + 1 + site_.shape(1).size();
    if (end > rank_) return false;
    Small<int> data = label_range(0, rank_);
    Small<int> result = data;
    data.erase(data.begin() + axis + 1, data.begin() + end);
    result.erase(result.begin() + axis);
    std::fill(works_.begin() + axis, works_.begin() + end, true);
    return map_.name(0, data) && map_.name(1, label_range(axis + 1, end)) && map_.name(2, result);
  }

  /// Only an operand with as many axes as any other sets a reordering off. Were a narrow one to,
  /// it would leak each of its orders into all of its readers.
  bool leads() const {
    const std::size_t own = non_unit_rank(site_.types[trigger_.tensor]);
    if (own == 0) return false;
    if (trigger_.tensor >= site_.operand_count() || kind_ == OpKind::gather) return true;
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
      return label_of(item) >= 0 && works_[label_of(item)];
    };
    if (is_trailing(kind_)) {
      const auto tail = std::stable_partition(list.begin(), list.end(), std::not_fn(works));
      if (kind_ == OpKind::trailing_fixed) std::ranges::sort(tail, list.end(), {}, label_of);
    } else if (kind_ == OpKind::gather) {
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
      return works_[part.label] && map_.cut(part.label) == Cut::free;
    };
    return loose(a) && loose(b) && worked(a) == worked(b) && map_.go_together(a, b);
  }

  /// Makes axes of the parts. Whole axes stay as they are. Factors merge as the trigger's shape
  /// has them, so that neighbours agree on shapes, or with `tight` wherever they can.
  bool group(const Small<Part>& order, bool tight) {
    axes_.clear();
    Dim before;
    for (const Part part : order) {
      const bool within = map_.cut(part.label) == Cut::within;
      bool joins = false;
      if (!axes_.empty() && map_.is_factored()) {
        const Part last = axes_.back().back();
        const bool wanted = tight || !has_border(trigger_.shape, before) ||
                            (is_trailing(kind_) && works_[part.label]);
        joins = within ? last.label == part.label : wanted && can_merge(last, part);
      }
      if (within && !joins && find_axis(axes_, part.label) >= 0) return false;
      if (!joins) axes_.emplace_back();
      axes_.back().push_back(part);
      before = *before.times(map_.size(trigger_.tensor, part));
    }
    return true;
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
      const bool idle = map_.is_unit(label) && map_.cut(label) == Cut::free && !works_[label];
      if (find_axis(axes_, label) >= 0 || (idle && map_.is_factored())) continue;
      axes_.insert(axes_.begin() + std::min<std::size_t>(label, axes_.size()), Axis{Part{label}});
    }
    return true;
  }

  bool copy_units(const Small<int>& missing) {
    Small<int> units;
    for (const int label : missing) {
      if (map_.has(trigger_.tensor, label)) units.push_back(label);
    }
    const bool may_differ = map_.is_factored() && kind_ != OpKind::gather &&
                            trigger_.shape.size() <= dialect_.features.max_rank;
    if (!may_differ && axes_.size() + units.size() != trigger_.shape.size()) return false;
    std::vector<Axis> placed;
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

  bool is_channel_vector(std::size_t tensor) const {
    return tensor < site_.operand_count() && site_.role(tensor) == Role::channel && !is_blocked();
  }

  std::vector<Axis> axes_of(std::size_t tensor) const {
    std::vector<Axis> own;
    for (const Axis& axis : axes_) {
      const bool padded = broadcasts(kind_) || (axis.empty() && !is_channel_vector(tensor));
      if (padded || (!axis.empty() && map_.has(tensor, axis.front().label))) own.push_back(axis);
    }
    return own;
  }

  bool is_worked(const Axis& axis) const { return !axis.empty() && works_[axis.front().label]; }

  void move(std::size_t tensor, Reordering& result) const {
    const std::size_t old_rank = site_.shape(tensor).size();
    const bool narrower = broadcasts(kind_) && old_rank < rank_;
    if (narrower && is_single(site_.types[tensor]) && old_rank <= axes_.size()) return;
    map_.move(tensor, axes_of(tensor), result);
    if (!narrower) return;
    const auto worked = [&](const Axis& axis) { return is_worked(axis); };
    strip_units(*result.site.types[tensor].shape, std::ranges::count_if(axes_, worked));
  }

  /// The new places, in the first operand, of the axes that the op works along.
  std::vector<std::int64_t> new_working_axes() const {
    const std::vector<Axis> first = axes_of(0);
    std::vector<std::int64_t> places;
    if (is_reduction(kind_) || is_trailing(kind_)) {
      for (int k = 0; k < std::ssize(first); ++k) {
        if (is_worked(first[k])) places.push_back(k);
      }
    } else if (kind_ == OpKind::pad) {
      for (int k = 0; k < std::ssize(first); ++k) places.push_back(k);
    } else {
      for (const std::int64_t axis : *site_.axes) {
        if (axis < std::ssize(works_) && works_[axis]) {
          places.push_back(find_axis(first, static_cast<int>(axis), 0));
        }
      }
    }
    return places;
  }

  bool renumber(Site& site) const {
    site.axes = new_working_axes();
    if (kind_ == OpKind::global_pool) {
      site.row = dialect_.row("", site_.row->equivalent);
      // A reduction with no axes would reduce them all.
      if (site.row == nullptr || site.axes->empty()) return false;
      site.operation.node = {site.row->name};
    }
    const Parameter& where = site.row->axes;
    // The op may count its axes from the end, so a new rank is as much a change as a new place.
    const bool same = site.axes == site_.axes && site.row == site_.row && axes_.size() == rank_ &&
                      site.shape(0).size() == site_.shape(0).size();
    if (kind_ == OpKind::pad) {
      std::erase_if(site.operation.lifted, [&](auto& each) { return each.input == where.input; });
    } else if (!site.axes->empty() && !same) {
      if (where.input < 0 && where.attribute.empty() && !is_trailing(kind_)) return false;
      Shape numbers(site.axes->begin(), site.axes->end());
      if (is_trailing(kind_)) numbers.resize(1);
      site.operation.set(where, std::move(numbers), index_type());
    }
    if (auto extents = new_extents(); !extents.empty()) {
      site.operation.set(site.row->extents, std::move(extents));
    }
    return true;
  }

  /// Slice wants its axes in the type of its bounds.
  DType index_type() const {
    const bool narrow = kind_ == OpKind::along && site_.operand_count() > 1 &&
                        site_.role(1) == Role::fixed && site_.types[1].dtype == DType::i32;
    return narrow ? DType::i32 : DType::i64;
  }

  Shape new_extents() const {
    Shape extents;
    if (kind_ == OpKind::split && map_.part_count(static_cast<int>(site_.axes->front())) > 1) {
      extents = *site_.extents();
      const Part outer{static_cast<int>(site_.axes->front())};
      for (std::size_t k = 0; k < extents.size(); ++k) {
        extents[k] = map_.size(site_.operand_count() + k, outer);
      }
    }
    for (std::size_t block = 0; extents_ && block < extents_->size(); block += rank_) {
      for (const Axis& axis : axes_) {
        if (!axis.empty() && map_.cut(axis.front().label) == Cut::whole) {
          extents.push_back((*extents_)[block + axis.front().label]);
        } else if (kind_ == OpKind::expand &&
                   (site_.operand_count() == 0 || map_.size(0, axis) == 1)) {
          extents.push_back(map_.size(site_.operand_count(), axis));
        } else {
          extents.emplace_back(kind_ == OpKind::pad ? 0 : 1);
        }
      }
    }
    return extents;
  }

  const Site& site_;
  const Trigger& trigger_;
  const Dialect& dialect_;
  const OpKind kind_;
  const std::size_t rank_;
  AxisMap map_;
  /// For each label, whether the op works along it.
  Small<bool> works_;
  /// Pad's, Tile's and Expand's numbers, with an entry for every label.
  std::optional<Shape> extents_;
  /// The new order.
  std::vector<Axis> axes_;
};

}  // namespace

std::optional<Reordering> reorder_axes(const Site& site, const Trigger& trigger,
                                       const Dialect& dialect) {
  const auto rank = label_count(site);
  if (!rank) return {};
  return AxisReordering(site, trigger, dialect, *rank).run();
}

}  // namespace untwist::rules

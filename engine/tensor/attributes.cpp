#include "engine/tensor/attributes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/support/error.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist {
namespace {

/// Reads one entry of a list that describes windows. The bound keeps their arithmetic in range.
std::int64_t window_entry(const Ints* list, std::size_t k, std::size_t length, std::int64_t least,
                          std::string_view name) {
  if (list == nullptr || list->empty()) return least;
  if (list->size() != length) {
    throw InputError(fmt::format("'{}' has {} entries, not {}", name, list->size(), length));
  }
  const std::int64_t entry = (*list)[k];
  const std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (entry > most || entry < (least == 0 ? -most : least)) {
    throw InputError(fmt::format("'{}' cannot hold {}", name, entry));
  }
  return entry;
}

/// The labels of one term, whose ellipsis stands for the last `width` of `widest` axes.
Ints einsum_labels(std::string_view term, std::size_t width, std::size_t widest) {
  Ints labels;
  const std::size_t dots = term.find("...");
  for (std::size_t k = 0; k < term.size(); ++k) {
    if (k == dots) {
      for (std::size_t j = widest - width; j < widest; ++j) labels.push_back(Einsum::kLetters + j);
      k += 2;
    } else {
      require((term[k] | 32) >= 'a' && (term[k] | 32) <= 'z', "the equation is malformed");
      labels.push_back(term[k]);
    }
  }
  return labels;
}

}  // namespace

void require(bool holds, std::string_view complaint) {
  if (!holds) throw InputError(std::string(complaint));
}

float float_or(const Node& node, std::string_view attribute, float fallback) {
  const auto* value = node.get<float>(attribute);
  return value == nullptr ? fallback : *value;
}

std::string_view string_or(const Node& node, std::string_view attribute,
                           std::string_view fallback) {
  const auto* value = node.get<std::string>(attribute);
  return value == nullptr ? fallback : *value;
}

Ints ints_or(const Node& node, std::string_view attribute, Ints fallback) {
  if (const auto* value = node.get<Ints>(attribute)) return *value;
  return fallback;
}

std::int64_t entry_or_zero(const Node& node, std::string_view attribute, std::size_t k) {
  const auto* list = node.get<Ints>(attribute);
  return list != nullptr && k < list->size() ? (*list)[k] : 0;
}

std::size_t axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw InputError(fmt::format("a tensor of rank {} has no axis {}", rank, axis));
  }
  return axis < 0 ? axis + count : axis;
}

Ints count_up(std::int64_t first, std::int64_t end) {
  Ints numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::optional<Perm> fitting_perm(const Node& node, std::size_t rank) {
  if (const auto* given = node.get<Ints>("perm")) {
    return given->size() == rank && is_permutation(*given) ? std::optional(*given) : std::nullopt;
  }
  Perm reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return reversed;
}

Perm transpose_perm(const Node& node, std::size_t rank) {
  if (auto perm = fitting_perm(node, rank)) return std::move(*perm);
  const Ints& given = *node.get<Ints>("perm");
  require(is_permutation(given), "'perm' is no permutation");
  throw InputError(
      fmt::format("'perm' has {} entries, but the operand has rank {}", given.size(), rank));
}

std::pair<std::size_t, std::size_t> shape_range(const Node& node, std::size_t rank) {
  const auto all = static_cast<std::int64_t>(rank);
  const auto [first, count] = slice_range(all, node.int_or("start", 0), node.int_or("end", all), 1);
  return {first, first + count};
}

DType numbered_type(std::int64_t number) {
  return number > 0 && number < 256 ? static_cast<DType>(number) : DType::unknown;
}

DType result_type(const Node& node, const OpRow& row,
                  std::span<const std::optional<DType>> operands) {
  const Parameter& type = row.type;
  if (!type.attribute.empty() && node.find(type.attribute) != nullptr) {
    if (const std::int64_t number = node.int_or(type.attribute, -1)) return numbered_type(number);
  }
  if (type.input >= 0 && type.input < std::ssize(operands) && operands[type.input]) {
    return *operands[type.input];
  }
  if (type.fallback) return numbered_type(type.fallback->front());
  const DType first = operands.empty() ? DType::unknown : operands[0].value_or(DType::unknown);
  // A product's sides have one type, and it must not depend on which of them comes first.
  const bool is_product = row.kind == OpKind::matmul || row.kind == OpKind::gemm;
  if (first != DType::unknown || !is_product || type.is_set() || operands.size() < 2) return first;
  return operands[1].value_or(DType::unknown);
}

std::size_t operand_with(const OpRow& row, Role role) {
  return std::ranges::find(row.roles, role) - row.roles.begin();
}

SliceRange slice_range(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  require(step != 0, "a step is 0");
  if (size == 0) return {0, 0};
  const std::int64_t least = step > 0 ? 0 : -1;
  start = std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, size + least);
  end = std::clamp(end < 0 ? end + size : end, least, size + least);
  return {start, range_length(start, end, step)};
}

Ints even_parts(std::int64_t size, std::size_t parts) {
  const auto count = static_cast<std::int64_t>(parts);
  Ints sizes(parts, size / count + (size % count == 0 ? 0 : 1));
  sizes.back() = size - sizes.back() * (count - 1);
  require(sizes.back() >= 0, "the axis is too short for so many parts");
  return sizes;
}

std::int64_t range_length(std::int64_t start, std::int64_t limit, std::int64_t delta) {
  require(delta != 0, "the step is 0");
  std::int64_t distance = 0;
  require(!__builtin_sub_overflow(limit, start, &distance) &&
              distance != std::numeric_limits<std::int64_t>::min(),
          "the length overflows");
  if (distance == 0 || (distance > 0) != (delta > 0)) return 0;
  return (distance + (delta > 0 ? -1 : 1)) / delta + 1;
}

std::optional<double> common_scale(const Node& node, const Ints& from, const Ints& to) {
  const std::string_view policy = string_or(node, "keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || from.empty()) return {};
  std::vector<double> scales;
  for (std::size_t k = 0; k < from.size(); ++k) {
    require(from[k] > 0, "an empty axis has no aspect ratio");
    scales.push_back(static_cast<double>(to[k]) / static_cast<double>(from[k]));
  }
  return policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
}

std::int64_t Window::slack() const {
  if (padding != Padding::given) return stride - 1;
  const std::int64_t tail = after - reach() + stride;
  // A window that would start in the padding at the end is dropped.
  return before + (ceil_mode ? std::min<std::int64_t>(tail, 0) + stride - 1 : tail);
}

std::vector<Window> read_windows(const Node& node, const Ints& kernel) {
  const std::string_view mode = string_or(node, "auto_pad", "NOTSET");
  const auto padding = mode == "SAME_UPPER"   ? Window::Padding::same_upper
                       : mode == "SAME_LOWER" ? Window::Padding::same_lower
                                              : Window::Padding::given;
  const Ints* pads = mode == "NOTSET" || mode.empty() ? node.get<Ints>("pads") : nullptr;
  const Ints* strides = node.get<Ints>("strides");
  const Ints* dilations = node.get<Ints>("dilations");
  const Ints* extra = node.get<Ints>("output_padding");
  const std::size_t n = kernel.size();
  std::vector<Window> windows(n);
  for (std::size_t k = 0; k < n; ++k) {
    windows[k] = {window_entry(&kernel, k, n, 1, "kernel_shape"),
                  window_entry(strides, k, n, 1, "strides"),
                  window_entry(dilations, k, n, 1, "dilations"),
                  window_entry(pads, k, 2 * n, 0, "pads"),
                  window_entry(pads, n + k, 2 * n, 0, "pads"),
                  window_entry(extra, k, n, 0, "output_padding"),
                  padding,
                  node.int_or("ceil_mode", 0) != 0};
  }
  return windows;
}

bool crops_its_input(const Node& node, const Shape& input) {
  const Ints wanted = ints_or(node, "output_shape", {});
  for (std::size_t back = 1; back <= wanted.size() && back + 2 <= input.size(); ++back) {
    const Dim& size = input[input.size() - back];
    if (size.is_static() && wanted[wanted.size() - back] < size.coefficient()) return true;
  }
  return false;
}

Einsum read_einsum(const Node& node, std::span<const std::size_t> ranks) {
  std::string equation(string_or(node, "equation", ""));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  std::vector<std::string> terms(1);
  for (const char c : left) c == ',' ? void(terms.emplace_back()) : terms.back().push_back(c);
  require(terms.size() == ranks.size(), "the equation needs one term for each operand");

  std::vector<std::size_t> widths(terms.size());
  for (std::size_t k = 0; k < terms.size(); ++k) {
    widths[k] = ranks[k] - std::min(ranks[k], einsum_labels(terms[k], 0, 0).size());
  }
  const std::size_t widest = std::ranges::max(widths);
  Einsum einsum{.labels = Einsum::kLetters + widest};
  for (std::size_t k = 0; k < terms.size(); ++k) {
    einsum.operands.push_back(einsum_labels(terms[k], widths[k], widest));
    require(einsum.operands[k].size() == ranks[k], "a term does not fit its operand's rank");
  }
  std::string right = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(left, letter) == 1) right += letter;
  }
  for (const char c : right) {
    require(c == '.' || (left.find(c) != std::string::npos && std::ranges::count(right, c) == 1),
            "a label of the result is repeated, or is in no operand");
  }
  einsum.result = einsum_labels(right, widest, widest);
  return einsum;
}

}  // namespace untwist

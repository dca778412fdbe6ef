#include "engine/formats/reading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <numeric>

#include "engine/formats/limits.hpp"
#include "engine/formats/naming.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist {
namespace {

constexpr std::uint32_t kNoNode = ~std::uint32_t{0};

void check_rank(std::size_t rank) {
  if (rank <= limits::kMaxRank) return;
  throw Refusal{fmt::format("its rank is {}, and the limit is {}", rank, limits::kMaxRank)};
}

std::string list_text(std::span<const std::int64_t> numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

bool climbs(std::string_view location) {
  if (location.find("..") == std::string_view::npos) return false;
  std::string padded = fmt::format("/{}/", location);
  std::ranges::replace(padded, '\\', '/');
  return padded.find("/../") != std::string::npos;
}

template <class Number>
TensorPtr list_tensor(DType dtype, std::span<const Number> numbers, bool scalar) {
  const auto bytes = std::as_bytes(numbers);
  std::vector<std::int64_t> dims(scalar ? 0 : 1, std::ssize(numbers));
  return make_tensor(dtype, std::move(dims), std::vector(bytes.begin(), bytes.end()));
}

/// The tensor that a Constant node's attribute stands for, or null.
TensorPtr attribute_tensor(const Attribute& attribute) {
  const auto& [name, value, passthrough] = attribute;
  if (const auto* tensor = std::get_if<TensorPtr>(&value); tensor && name.ends_with("value"))
    return *tensor;
  if (!name.starts_with("value_")) return nullptr;
  if (const auto* one = std::get_if<float>(&value)) {
    return list_tensor<float>(DType::f32, {one, 1}, true);
  }
  if (const auto* one = std::get_if<std::int64_t>(&value)) {
    return list_tensor<std::int64_t>(DType::i64, {one, 1}, true);
  }
  if (const auto* list = std::get_if<std::vector<float>>(&value)) {
    return list_tensor<float>(DType::f32, *list, false);
  }
  if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) return make_ints(*list);
  if (const auto* one = std::get_if<std::string>(&value)) {
    return std::make_shared<Tensor>(Tensor{.dtype = DType::string, .strings = {*one}});
  }
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    return std::make_shared<Tensor>(
        Tensor{.dtype = DType::string, .dims = {std::ssize(*list)}, .strings = *list});
  }
  return nullptr;
}

/// Depth-first, so a node that is out of order moves to just before its first reader.
class Sorter {
 public:
  explicit Sorter(const Graph& graph)
      : graph_(graph), producer_(graph.values.size(), kNoNode), state_(graph.nodes.size()) {
    for (std::uint32_t k = 0; k < graph.nodes.size(); ++k) {
      for (const ValueId output : graph.nodes[k].outputs) {
        if (output != kNoValue) producer_[output] = k;
      }
    }
  }

  std::vector<std::uint32_t> order() {
    std::vector<std::uint32_t> order;
    for (auto k = static_cast<std::uint32_t>(graph_.nodes.size()); k-- > 0;) stack_.push_back(k);
    while (!stack_.empty()) {
      const std::uint32_t top = stack_.back();
      if (state_[top] == State::unseen) {
        open(top);
        continue;
      }
      if (state_[top] == State::open) order.push_back(top);
      state_[top] = State::placed;
      stack_.pop_back();
    }
    return order;
  }

 private:
  enum class State : std::uint8_t { unseen, open, placed };

  void open(std::uint32_t index) {
    state_[index] = State::open;
    const Node& node = graph_.nodes[index];
    const auto first = static_cast<std::ptrdiff_t>(stack_.size());
    graphs::for_each_read(node, [&](ValueId value) { push_producer(node, value); });
    std::sort(stack_.begin() + first, stack_.end(), std::greater<>());
  }

  void push_producer(const Node& reader, ValueId value) {
    const std::uint32_t producer = producer_[value];
    if (producer == kNoNode || state_[producer] == State::placed) return;
    if (state_[producer] == State::open) {
      throw Refusal{fmt::format("the graph has a cycle: {} reads {}, which depends on it",
                                describe(graph_, reader), quote(graph_.values[value].name))};
    }
    stack_.push_back(producer);
  }

  const Graph& graph_;
  std::vector<std::uint32_t> producer_;
  std::vector<State> state_;
  std::vector<std::uint32_t> stack_;
};

}  // namespace

std::string quote(std::string_view name) {
  constexpr std::size_t kLongest = 200;
  std::string text(name.substr(0, kLongest));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, '?');
  return fmt::format("'{}{}'", text, name.size() > kLongest ? "..." : "");
}

std::uint64_t checked_count(DType dtype, std::span<const std::int64_t> dims) {
  check_rank(dims.size());
  // Sizes of 0 are left out, so that no product of some of the sizes overflows either.
  std::int64_t bits = std::max(bit_width(dtype), 8);
  for (const std::int64_t size : dims) {
    if (size < 0) throw Refusal{"its shape " + list_text(dims) + " has a negative size"};
    if (size != 0 && __builtin_mul_overflow(bits, size, &bits)) {
      throw Refusal{"the size of its shape " + list_text(dims) + " overflows"};
    }
  }
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

std::uint64_t byte_count(DType dtype, std::uint64_t count) {
  return (count * bit_width(dtype) + 7) / 8;
}

void check_type(const TensorType& type) {
  if (!type.shape) return;
  check_rank(type.shape->size());
  std::array<std::int64_t, limits::kMaxRank> sizes;
  std::ranges::transform(*type.shape, sizes.begin(), &Dim::coefficient);
  checked_count(type.dtype, std::span(sizes).first(type.shape->size()));
}

void check_value_count(std::size_t count) {
  if (count <= limits::kMaxValues) return;
  throw Refusal{fmt::format("the model passes the limit of {} values", limits::kMaxValues)};
}

void check_node(const Node& node) {
  if (node.op.empty()) throw Refusal{"it has no op"};
  try {
    without_stale_sharding(node, {});
  } catch (const wire::Malformed&) {
    throw Refusal{"its device configurations are damaged"};
  }
  if (!node.bodies.empty() && node.domain.empty() && is_standard_op(node.op) && !node.is("If") &&
      !node.is("Loop") && !node.is("Scan") && !node.is("SequenceMap")) {
    throw Refusal{"its attribute " + quote(node.bodies[0].attribute) + " cannot be a graph"};
  }
  std::vector<std::string_view> names;
  if (node.attributes.size() + node.bodies.size() > 1) {
    for (const Attribute& attribute : node.attributes) names.push_back(attribute.name);
    for (const Body& body : node.bodies) {
      if (!body.listed) names.push_back(body.attribute);
    }
  }
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    throw Refusal{"it has the attribute " + quote(*twice) + " twice"};
  }
  const AttributeValue* attribute = node.is("Transpose") ? node.find("perm") : nullptr;
  if (attribute == nullptr || std::holds_alternative<OpaqueAttribute>(*attribute)) return;
  const auto* perm = std::get_if<Perm>(attribute);
  if (perm == nullptr) throw Refusal{"perm is not a list of integers"};
  check_rank(perm->size());
  if (!is_permutation(*perm)) {
    throw Refusal{"perm " + list_text(*perm) + " is not a permutation"};
  }
}

void check_functions(std::span<const Function> functions) {
  std::map<std::array<std::string_view, 3>, std::size_t> places;
  for (const Function& each : functions) {
    if (places.try_emplace({each.domain, each.name, each.overload}, places.size()).second) continue;
    throw Refusal{"the function " + quote(each.name) + " is defined twice"};
  }
  std::vector<std::vector<std::size_t>> callees(functions.size());
  for (std::size_t k = 0; k < functions.size(); ++k) {
    graphs::for_each_node(functions[k].graph, [&](const Node& node) {
      const auto callee = places.find({node.domain, node.op, node.overload});
      if (callee != places.end()) callees[k].push_back(callee->second);
    });
  }
  // Depth-first. A call is followed once, and a function is open while it is on the path.
  std::vector<bool> open(functions.size());
  for (std::size_t first = 0; first < functions.size(); ++first) {
    for (std::vector<std::size_t> path{first}; !path.empty();) {
      std::vector<std::size_t>& left = callees[path.back()];
      open[path.back()] = !left.empty();
      if (left.empty()) {
        path.pop_back();
        continue;
      }
      if (open[left.back()]) {
        throw Refusal{"the function " + quote(functions[left.back()].name) + " calls itself"};
      }
      path.push_back(left.back());
      left.pop_back();
    }
  }
}

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Opset& import_opset(std::vector<Opset>& opsets, std::string_view domain) {
  const auto found = std::ranges::find(opsets, plain_domain(domain), &Opset::domain);
  if (found != opsets.end()) return *found;
  if (opsets.size() == limits::kMaxDomains) {
    throw Refusal{fmt::format("the model passes the limit of {} domains", limits::kMaxDomains)};
  }
  return opsets.emplace_back(Opset{std::string(plain_domain(domain))});
}

void make_constant(GraphValue& value, TensorPtr tensor) {
  value.type = TensorType::of(*tensor);
  value.constant = std::move(tensor);
}

TensorPtr constant_of(const Node& node) {
  const bool plain = node.is("Constant") && node.inputs.empty() && node.attributes.size() == 1;
  return plain ? attribute_tensor(node.attributes[0]) : nullptr;
}

void sort_nodes(Graph& graph) {
  const std::vector<std::uint32_t> order = Sorter(graph).order();
  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const std::uint32_t index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

Reading::Reading(const std::optional<std::string>& path) {
  if (!path) return;
  folder_ = folder_of(*path);
  allowed_folders_ = {*folder_};
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(*path, error);
  if (!error) allowed_folders_.push_back(target.parent_path());
  note_source(*path, model.storage);
}

void Reading::count_node() {
  if (++nodes_ <= limits::kMaxNodes) return;
  throw Refusal{fmt::format("the model passes the limit of {} nodes", limits::kMaxNodes)};
}

void Reading::count_value() { check_value_count(++values_); }

void Reading::count_generated(std::uint64_t count, std::uint64_t bytes_each) {
  if (count > (limits::kMaxGeneratedBytes - generated_) / bytes_each) {
    throw Refusal{fmt::format("sparse, filled and random tensors pass the limit of {} MiB in all",
                              limits::kMaxGeneratedBytes >> 20)};
  }
  generated_ += count * bytes_each;
}

std::optional<Dim> Reading::symbol(std::string_view name) {
  // The rest of the table is left for inference.
  constexpr Symbol kShare = 30'000;
  // Exporters write these for any unknown size, so two of them need not be equal.
  constexpr std::array<std::string_view, 9> kPlaceholders{"",   "?", "None", "none",   "null",
                                                          "-1", "*", "unk",  "unknown"};
  if (last_symbol_ >= kShare) return {};
  const bool unnamed = std::ranges::find(kPlaceholders, name) != kPlaceholders.end();
  const std::optional<Dim> dim = unnamed ? model.symbols.fresh() : model.symbols.named(name);
  if (dim) last_symbol_ = std::max(last_symbol_, dim->symbols()[0]);
  return dim;
}

void Reading::change_folder(std::string_view folder) {
  if (!folder_) return;
  allowed_folders_.clear();
  folder_ = folder.starts_with('/') ? std::string(folder) : fmt::format("{}/{}", *folder_, folder);
}

SharedBytes Reading::data(std::string_view location, std::uint64_t offset,
                          std::optional<std::uint64_t> length) {
  const auto refuse = [&](std::string_view cause) {
    return Refusal{fmt::format("its external data {} {}", quote(location), cause)};
  };
  if (location.empty() || location.find('\0') != std::string::npos) throw refuse("is no file name");
  if (location[0] == '/' || location[0] == '\\' || location.substr(1).starts_with(":\\")) {
    throw refuse("is an absolute path; it must be relative to the model's folder");
  }
  if (climbs(location)) throw refuse("has '..' in its path; it must be in the model's folder");
  if (!folder_) throw refuse("cannot be found, because the model was not read from a file");
  const std::string path = (*folder_ + '/').append(location);
  auto file = files_.find(path);
  if (file == files_.end()) {
    try {
      file = files_.emplace(path, map_file(path)).first;
    } catch (const InputError& error) {
      throw refuse(fmt::format("cannot be read: {}", error.what() + path.size() + 2));
    }
    const auto holds = [&](const std::string& folder) { return is_within(path, folder); };
    if (!allowed_folders_.empty() && std::ranges::none_of(allowed_folders_, holds)) {
      throw refuse("is reached by a link that leaves the model's folder; copy the file there");
    }
    model.storage.data_files.push_back(path);
    note_source(path, model.storage);
  }
  const std::string_view all = file->second.view;
  const bool too_short = offset > all.size() || length.value_or(0) > all.size() - offset;
  if (all.size() < 1024 && all.starts_with("version https://git-lfs")) {
    throw refuse("is a Git LFS pointer, not the data; run 'git lfs pull'");
  }
  if (too_short) {
    throw refuse(fmt::format("is too short: it has {} bytes, and the tensor needs {} at offset {}",
                             all.size(), length.value_or(0), offset));
  }
  return {all.substr(offset, length.value_or(all.size())), file->second.owner};
}

Scope::Scope(Scope& outer, Body& body)
    : reading_(outer.reading_),
      graph_(body.graph),
      outer_(&outer),
      body_(&body),
      depth_(outer.depth_ + 1) {
  if (depth_ <= limits::kMaxNesting) return;
  throw Refusal{fmt::format("graphs are nested past the limit of {} levels", limits::kMaxNesting)};
}

void Scope::reserve(std::size_t values) {
  graph_.values.reserve(values);
  names_.reserve(values);
}

ValueId Scope::define(std::string_view name) {
  reading_.count_value();
  if (!names_.emplace(name, graph_.values.size()).second) {
    throw Refusal{"the name " + quote(name) + " is defined twice"};
  }
  return graph_.add_value({std::string(name)});
}

ValueId Scope::find_here(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? kNoValue : found->second;
}

ValueId Scope::find(std::string_view name) {
  const ValueId here = find_here(name);
  if (here != kNoValue || outer_ == nullptr) return here;
  const ValueId outer = outer_->find(name);
  if (outer == kNoValue) return kNoValue;
  const ValueId capture = define(name);
  graph_.values[capture].type = outer_->graph_.values[outer].type;
  graph_.captures.push_back(capture);
  body_->captured.push_back(outer);
  return capture;
}

std::vector<std::string> Scope::visible() const {
  std::vector<std::string> names;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    for (const GraphValue& value : scope->graph_.values) {
      if (!value.name.empty()) names.push_back(value.name);
    }
  }
  return names;
}

}  // namespace untwist

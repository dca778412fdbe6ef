#include "engine/formats/egraph_json.hpp"

#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <unordered_map>

#include "engine/formats/files/input_file.hpp"
#include "engine/formats/limits.hpp"
#include "engine/support/error.hpp"
#include "engine/support/json.hpp"

namespace untwist {
namespace {

using extract::Cost;
using extract::kNone;

constexpr int kSolutionVersion = 1;
/// So that no sum of costs overflows.
constexpr double kMaxCost = 1e200;

std::string gunzip(std::string_view bytes, const std::string& name) {
  z_stream stream{};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::string text, block(1 << 16, '\0');
  while (text.size() <= limits::kMaxFileBytes) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = static_cast<uInt>(block.size());
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw InputError(name + ": the gzip data is " +
                       (status == Z_BUF_ERROR ? "cut short" : "damaged"));
    }
    text.append(block, 0, block.size() - stream.avail_out);
    if (status == Z_STREAM_END && stream.avail_in == 0) return text;
    if (status == Z_STREAM_END) inflateReset(&stream);
  }
  throw InputError(name + ": the e-graph is over 2 GiB once unzipped");
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Numbers names in order of first appearance.
class Names {
 public:
  std::uint32_t add(const std::string& name) {
    const auto [entry, fresh] = ids_.try_emplace(name, static_cast<std::uint32_t>(list.size()));
    if (fresh) list.push_back(name);
    return entry->second;
  }

  std::uint32_t find(const std::string& name) const {
    const auto entry = ids_.find(name);
    return entry == ids_.end() ? kNone : entry->second;
  }

  std::vector<std::string> list;

 private:
  std::unordered_map<std::string, std::uint32_t> ids_;
};

/// Takes the parser's events one at a time, so that a large file is never held as a tree.
class Reader final : public nlohmann::json_sax<Json> {
 public:
  explicit Reader(const std::string& name) : name_(name) {}

  NamedProblem finish() && {
    if (!has_nodes_) fail("there is no \"nodes\" object, so this is not an e-graph");
    extract::Problem& problem = result_.problem;
    for (std::uint32_t id = 0; id < nodes_.size(); ++id) {
      if (nodes_[id].eclass == kNone) fail_at(id, "has no \"eclass\"");
    }
    for (std::uint32_t id = 0; id < nodes_.size(); ++id) add_node(id);
    for (const std::string& root : roots_) {
      problem.roots.push_back(classes_.find(root));
      if (problem.roots.back() == kNone) fail("the root " + json_string(root) + " is not a class");
    }
    problem.class_count = static_cast<std::uint32_t>(classes_.list.size());
    result_.class_ids = std::move(classes_.list);
    result_.group_ids = std::move(groups_.list);
    return std::move(result_);
  }

  bool null() override { return value(nullptr); }
  bool boolean(bool flag) override { return value(flag); }
  bool number_integer(std::int64_t number) override { return value(number); }
  bool number_unsigned(std::uint64_t number) override { return value(number); }
  bool number_float(double number, const std::string&) override { return value(number); }
  bool string(std::string& text) override { return value(std::move(text)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return enter(Json::value_t::object); }
  bool start_array(std::size_t) override { return enter(Json::value_t::array); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& key) override {
    if (depth_ <= keys_.size()) keys_[depth_ - 1] = std::move(key);
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    // The library's message starts with its own code, and may end with raw bytes of the file.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    fail("not valid JSON: " + std::string(message.substr(0, message.find("; last read"))));
  }

 private:
  struct Node {
    std::string op;
    std::vector<std::string> children;
    std::optional<std::string> group;
    std::uint32_t eclass = kNone;
    Cost cost{1, 0, 0, 0};
    bool usable = true;
  };

  [[noreturn]] void fail(const std::string& message) const {
    throw InputError(name_ + ": " + message);
  }

  [[noreturn]] void fail_at(std::size_t node, const std::string& message) const {
    fail("node " + json_string(node_ids_.list[node]) + " " + message);
  }

  void expect(bool holds, const char* kind) const {
    if (holds) return;
    if (depth_ < 3) fail(fmt::format("\"{}\" must be {}", keys_[0], kind));
    fail_at(nodes_.size() - 1, fmt::format("has a bad \"{}\": it must be {}", keys_[2], kind));
  }

  bool enter(Json::value_t kind) {
    value(Json(kind));
    ++depth_;
    return true;
  }

  bool leave() {
    --depth_;
    return true;
  }

  /// A container comes as an empty one, and its items follow one level deeper.
  bool value(const Json& item) {
    if (depth_ == 0) {
      if (!item.is_object()) fail("an e-graph is a JSON object, and this is not one");
    } else if (keys_[0] == "nodes") {
      in_nodes(item);
    } else if (keys_[0] == "root_eclasses") {
      expect(depth_ == 1 ? item.is_array() : is_id(item), "a list of class ids");
      if (depth_ == 2) roots_.push_back(id_of(item));
    } else if (keys_[0] == "capacities") {
      expect(depth_ == 1 ? item.is_object() : item.is_number_unsigned(),
             "an object of whole numbers that are not negative");
      if (depth_ == 2) add_group(item.get<std::uint64_t>());
    }
    return true;
  }

  static bool is_id(const Json& item) { return item.is_string() || item.is_number_integer(); }
  static std::string id_of(const Json& item) {
    return item.is_string() ? item.get<std::string>() : item.dump();
  }

  void add_group(std::uint64_t capacity) {
    auto& capacities = result_.problem.capacities;
    if (groups_.add(keys_[1]) < capacities.size()) {
      fail("the group " + json_string(keys_[1]) + " has two capacities");
    }
    capacities.push_back(static_cast<std::uint32_t>(std::min<std::uint64_t>(capacity, kNone)));
  }

  void in_nodes(const Json& item) {
    if (depth_ == 1) {
      expect(item.is_object(), "an object");
      has_nodes_ = true;
    } else if (depth_ == 2) {
      const std::uint32_t id = node_ids_.add(keys_[1]);
      if (id < nodes_.size()) fail_at(id, "is defined twice");
      if (!item.is_object()) fail_at(id, "is not an object");
      nodes_.emplace_back();
    } else {
      in_node(nodes_.back(), keys_[2], item);
    }
  }

  void in_node(Node& node, std::string_view field, const Json& item) {
    if (field == "children") {
      expect(depth_ == 3 ? item.is_array() : is_id(item), "a list of node ids");
      if (depth_ == 4) node.children.push_back(id_of(item));
    } else if (field == "cost") {
      in_cost(node, item);
    } else if (field == "subsumed") {
      expect(item.is_boolean(), "true or false");
      if (item.get<bool>()) node.usable = false;
    } else if (field == "op" || field == "eclass" || field == "group") {
      expect(is_id(item), "a string");
      if (field == "op") node.op = id_of(item);
      if (field == "eclass") node.eclass = classes_.add(id_of(item));
      if (field == "group") node.group = id_of(item);
    }
  }

  void in_cost(Node& node, const Json& item) {
    if (depth_ == 3) {
      node.cost = {};
      next_part_ = 0;
      // JSON has no infinity, and serde writes it as null.
      if (item.is_null()) node.usable = false;
      if (item.is_null() || item.is_array()) return;
    }
    expect(item.is_number() && next_part_ < node.cost.size(), "a number, or a list of up to four");
    const double amount = item.get<double>();
    expect(amount >= 0 && amount <= kMaxCost, "from 0 to 1e200");
    node.cost[next_part_++] = std::abs(amount);
    result_.cost_parts = std::max(result_.cost_parts, next_part_);
  }

  void add_node(std::uint32_t id) {
    Node& node = nodes_[id];
    std::vector<std::uint32_t> reads;
    for (const std::string& child : node.children) {
      const std::uint32_t named = node_ids_.find(child);
      reads.push_back(named == kNone ? classes_.find(child) : nodes_[named].eclass);
      if (reads.back() == kNone) fail_at(id, "has the unknown child " + json_string(child));
    }
    const std::uint32_t group = node.group ? groups_.find(*node.group) : kNone;
    if (node.group && group == kNone) {
      fail_at(id, "is in the group " + json_string(*node.group) + ", which \"capacities\" lacks");
    }
    if (!node.usable) return;
    result_.problem.add_node(node.eclass, reads, node.cost, group);
    result_.node_ids.push_back(node_ids_.list[id]);
    result_.ops.push_back(std::move(node.op));
  }

  const std::string& name_;
  /// How many containers are open, and the latest key of the outer three.
  std::size_t depth_ = 0;
  std::array<std::string, 3> keys_;
  std::size_t next_part_ = 0;
  bool has_nodes_ = false;

  std::vector<Node> nodes_;
  Names node_ids_, classes_, groups_;
  std::vector<std::string> roots_;
  NamedProblem result_;
};

std::string name_of(const std::vector<std::string>& names, std::size_t id) {
  return names.empty() ? std::to_string(id) : names[id];
}

/// Adds a key that is known to be new, without looking at all the others.
void append(Json& object, std::string key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(value));
}

Json cost_json(const Cost& cost, std::size_t parts) {
  while (std::any_of(cost.begin() + parts, cost.end(), [](double each) { return each != 0; })) {
    ++parts;
  }
  Json list = Json::array();
  for (std::size_t k = 0; k < parts; ++k) list.push_back(json_number(cost[k]));
  return parts == 1 ? list[0] : list;
}

}  // namespace

NamedProblem parse_egraph_json(std::string_view bytes, const std::string& name) {
  std::string unzipped;
  if (bytes.starts_with("\x1f\x8b")) bytes = unzipped = gunzip(bytes, name);
  Reader reader(name);
  Json::sax_parse(bytes.begin(), bytes.end(), &reader);
  return std::move(reader).finish();
}

NamedProblem read_egraph_json(const std::string& path) {
  return parse_egraph_json(read_model_bytes(path).view, path);
}

std::string write_egraph_json(const NamedProblem& named) {
  const extract::Problem& problem = named.problem;
  extract::check(problem);
  // A child is named by a node of its class. A class with none gets one that cannot be chosen.
  std::vector<std::string> stand_ins(problem.class_count);
  for (std::size_t id = problem.nodes.size(); id-- > 0;) {
    stand_ins[problem.nodes[id].eclass] = name_of(named.node_ids, id);
  }
  Json json{{"nodes", Json::object()}, {"root_eclasses", Json::array()}};
  for (std::size_t id = 0; id < problem.class_count; ++id) {
    if (!stand_ins[id].empty()) continue;
    stand_ins[id] = fmt::format("untwist.empty.{}", id);
    append(json["nodes"], stand_ins[id],
           {{"op", ""}, {"eclass", name_of(named.class_ids, id)}, {"subsumed", true}});
  }
  for (std::size_t id = 0; id < problem.nodes.size(); ++id) {
    const extract::Problem::Node& node = problem.nodes[id];
    Json entry{{"op", name_of(named.ops, id)},
               {"eclass", name_of(named.class_ids, node.eclass)},
               {"children", Json::array()},
               {"cost", cost_json(node.cost, named.cost_parts)}};
    for (const std::uint32_t child : problem.children(node))
      entry["children"].push_back(stand_ins[child]);
    if (node.group != kNone) entry["group"] = name_of(named.group_ids, node.group);
    append(json["nodes"], name_of(named.node_ids, id), std::move(entry));
  }
  for (const std::uint32_t root : problem.roots)
    json["root_eclasses"].push_back(name_of(named.class_ids, root));
  if (!problem.capacities.empty()) json["capacities"] = Json::object();
  for (std::size_t k = 0; k < problem.capacities.size(); ++k) {
    append(json["capacities"], name_of(named.group_ids, k), problem.capacities[k]);
  }
  return json_text(json);
}

std::string write_solution_json(const NamedProblem& named, const extract::Solution& solution) {
  Json json{{"format_version", kSolutionVersion},
            {"cost", cost_json(solution.cost, named.cost_parts)},
            {"optimal", solution.optimal},
            {"lower_bound", cost_json(solution.lower_bound, named.cost_parts)},
            {"stopped_by", solution.stopped_by.empty() ? Json() : Json(solution.stopped_by)},
            {"choices", Json::object()}};
  for (std::size_t id = 0; id < solution.choices.size(); ++id) {
    if (solution.choices[id] == kNone) continue;
    append(json["choices"], name_of(named.class_ids, id),
           name_of(named.node_ids, solution.choices[id]));
  }
  return json_text(json, 2);
}

}  // namespace untwist

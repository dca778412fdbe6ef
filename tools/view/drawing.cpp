#include "tools/view/drawing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/tensor/graphs.hpp"
#include "tools/view/labels.hpp"

namespace untwist::cli {
namespace {

constexpr std::size_t kNoBox = ~std::size_t{0};

class Drawer {
 public:
  explicit Drawer(const Model& model) : model_(model) {}

  Drawing run() {
    add_root(model_.graph, "");
    for (const Function& function : model_.functions) {
      ++part_;
      add_root(function.graph, "function " + function.name);
    }
    for (const auto& scope : graphs::scopes(model_)) {
      const std::vector<std::size_t>& found = transposes_[scope.graph];
      drawing_.transposes.insert(drawing_.transposes.end(), found.begin(), found.end());
    }
    return std::move(drawing_);
  }

 private:
  struct Scope {
    const Graph& graph;
    std::string name;
    /// Tells the graph from the model's others, before the search and after it.
    std::string identity;
    /// By ValueId: the box that gives it.
    std::vector<std::size_t> boxes = std::vector<std::size_t>(graph.values.size(), kNoBox);
  };

  void add_root(const Graph& graph, std::string name) {
    Scope scope{graph, std::move(name), fmt::format("part {}", part_)};
    add_graph(scope);
    for (std::size_t k = 0; k < graph.outputs.size(); ++k) {
      const ValueId value = graph.outputs[k];
      Box box{Box::Kind::output, value_label(graph, value)};
      box.identity = fmt::format("{} output {}", scope.identity, k);
      read(box, scope, value);
      add(std::move(box), scope, value);
    }
  }

  /// Recurses into bodies, whose depth the readers bound.
  void add_graph(Scope& scope) {
    const Graph& graph = scope.graph;
    for (std::size_t k = 0; k < graph.inputs.size(); ++k) {
      const ValueId value = graph.inputs[k];
      Box box{Box::Kind::input, value_label(graph, value)};
      box.identity = fmt::format("{} input {}", scope.identity, k);
      scope.boxes[value] = add(std::move(box), scope, value);
    }
    for (const Node& node : graph.nodes) {
      Box box{.label = node.op, .name = node.name, .attributes = attributes_label(node)};
      if (node.lineage != 0) box.identity = std::to_string(node.lineage);
      for (const ValueId value : node.inputs) read(box, scope, value);
      for (const Body& body : node.bodies) {
        Scope inner{body.graph, body.attribute + " of " + describe(graph, node),
                    fmt::format("{} body {}", node.lineage, &body - node.bodies.data())};
        for (std::size_t k = 0; k < body.captured.size(); ++k) {
          inner.boxes[body.graph.captures[k]] = scope.boxes[body.captured[k]];
        }
        add_graph(inner);
        for (const ValueId value : body.graph.outputs) read(box, inner, value);
      }
      const ValueId first = node.outputs.empty() ? kNoValue : node.outputs[0];
      if (is_transpose(node)) {
        box.kind = Box::Kind::transpose;
        box.perm = graphs::transpose_order(graph, node);
        box.bytes = byte_size(graph.values[node.inputs[0]].type);
        box.operand = graph.values[node.inputs[0]].name;
        transposes_[&graph].push_back(drawing_.boxes.size());
      }
      box.is_constant = std::ranges::all_of(
          box.reads, [&](std::size_t each) { return drawing_.boxes[each].is_constant; });
      const std::size_t id = add(std::move(box), scope, first);
      for (const ValueId value : node.outputs) {
        if (value != kNoValue) scope.boxes[value] = id;
      }
    }
  }

  void read(Box& box, const Scope& scope, ValueId id) const {
    if (id == kNoValue) return;
    if (scope.boxes[id] != kNoBox) return box.reads.push_back(scope.boxes[id]);
    const GraphValue& value = scope.graph.values[id];
    box.constants.push_back(to_string(value.type, model_.symbols) + " " + value.name);
  }

  std::size_t add(Box box, const Scope& scope, ValueId result) {
    if (result != kNoValue) {
      box.tensor = scope.graph.values[result].name;
      box.type = to_string(scope.graph.values[result].type, model_.symbols);
    }
    box.scope = scope.name;
    box.part = part_;
    drawing_.boxes.push_back(std::move(box));
    return drawing_.boxes.size() - 1;
  }

  const Model& model_;
  Drawing drawing_;
  std::size_t part_ = 0;
  std::map<const Graph*, std::vector<std::size_t>> transposes_;
};

/// A quoted string that Graphviz shows as it is, one line for each of `lines` that is not empty.
std::string dot_text(std::initializer_list<std::string_view> lines) {
  // Graphviz cannot scan a string of over 16 KiB, and an escape takes up to five bytes.
  constexpr std::size_t kLongest = 500;
  std::string text;
  for (const std::string_view line : lines) {
    if (!line.empty() && !text.empty()) text += "\\n";
    for (std::size_t k = 0; k < line.size(); ++k) {
      const auto byte = static_cast<unsigned char>(line[k]);
      if (k >= kLongest + 3 || (k >= kLongest && (byte & 0xC0) != 0x80)) {
        text += "...";
        break;
      }
      if (byte == '"' || byte == '\\') text += '\\';
      text += byte < ' ' ? ' ' : line[k];
      if (byte == '&') text += "amp;";
    }
  }
  return '"' + text + '"';
}

std::string dot_cluster(const Drawing& drawing, std::string_view name, double most_bytes) {
  std::string text = fmt::format("  subgraph cluster_{0} {{\n    label={0};\n", name);
  for (std::size_t id = 0; id < drawing.boxes.size(); ++id) {
    const Box& box = drawing.boxes[id];
    text += fmt::format("    {}{} [label=", name, id);
    if (box.kind == Box::Kind::transpose) {
      const std::string what = list_label(box.perm) + ", " + format_bytes(box.bytes);
      const std::string after = box.reason ? "after " + box.reason->producer : "";
      const std::string before = box.reason ? "before " + box.reason->consumer : "";
      text += fmt::format(R"({}, shape=ellipse, fillcolor="#fdba74", penwidth={:.1f})",
                          dot_text({box.label, box.name, what, box.scope, after, before}),
                          1 + 7 * std::sqrt(box.bytes / most_bytes));
    } else {
      text += dot_text({box.label, box.name, box.type, box.scope});
      if (box.kind != Box::Kind::op) text += R"(, fillcolor="#dbeafe")";
    }
    text += "];\n";
    for (const std::size_t read : box.reads) {
      text += fmt::format("    {0}{1} -> {0}{2};\n", name, read, id);
    }
  }
  return text + "  }\n";
}

}  // namespace

Drawing draw(const Model& model) { return Drawer(model).run(); }

void give_reasons(Drawing& drawing, const Report& report) {
  // Names may repeat, and those that do come in the same order in both.
  std::multimap<std::pair<std::string, Perm>, const Remaining*> reasons;
  for (const Remaining& each : report.remaining) reasons.insert({{each.tensor, each.perm}, &each});
  for (const std::size_t id : drawing.transposes) {
    Box& box = drawing.boxes[id];
    const auto [first, end] = reasons.equal_range({box.operand, box.perm});
    if (first != end) box.reason = reasons.extract(first).mapped();
  }
}

std::string to_dot(const Drawing& before, const Drawing& after) {
  double most_bytes = 1;
  for (const Drawing* drawing : {&before, &after}) {
    for (const Box& box : drawing->boxes) most_bytes = std::max(most_bytes, box.bytes);
  }
  return "digraph untwist {\n"
         "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=10];\n" +
         dot_cluster(before, "before", most_bytes) + dot_cluster(after, "after", most_bytes) +
         "}\n";
}

}  // namespace untwist::cli

#include "tools/view/pictures.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/egraph_json.hpp"
#include "engine/support/json.hpp"
#include "tools/view/labels.hpp"

namespace untwist {
/// The files of tools/view/page, the HTML first.
std::span<const EmbeddedFile> page_files();
}  // namespace untwist

namespace untwist::cli {
namespace {

using egraph::index;
using rules::NodeId;

/// The page draws an e-graph up to these, and charts its size for longer.
constexpr std::size_t kDrawnNodes = 400;
constexpr std::size_t kDrawnIterations = 100;
constexpr std::size_t kChartedIterations = 2000;

Json boxes_json(const Drawing& drawing) {
  constexpr std::array kKinds{"input", "output", "op", "transpose"};
  Json all = Json::array();
  for (const Box& box : drawing.boxes) {
    Json json{{"kind", kKinds[static_cast<int>(box.kind)]},
              {"label", box.label},
              {"name", box.name},
              {"tensor", box.tensor},
              {"type", box.type},
              {"attributes", box.attributes},
              {"scope", box.scope},
              {"part", box.part},
              {"identity", box.identity},
              {"reads", box.reads},
              {"constants", box.constants},
              {"isConstant", box.is_constant}};
    if (box.kind == Box::Kind::transpose) {
      json.update({{"perm", list_label(box.perm)},
                   {"bytes", std::min(box.bytes, 1e300)},
                   {"size", format_bytes(box.bytes)}});
    }
    if (const Remaining* why = box.reason) {
      json["reason"] = {{"type", why->type},
                        {"producer", why->producer},
                        {"consumer", why->consumer},
                        {"cost", why->cost}};
    }
    all.push_back(std::move(json));
  }
  return all;
}

/// The live nodes, oldest first. Those from `first_new` on are marked.
Json enodes_json(GraphOptimizer& optimizer, std::size_t first_new) {
  const rules::TensorEGraph& tensors = optimizer.tensors();
  const egraph::EGraph& graph = tensors.graph();
  Json all = Json::array();
  for (const NodeId node : graph.nodes()) {
    auto [text, closing] = enode_label(tensors, optimizer.graph(), node);
    for (const rules::ClassId child : graph.children(node))
      text += fmt::format(" c{}", index(child));
    all.push_back({{"id", node},
                   {"class", graph.class_of(node)},
                   {"type", to_string(tensors.type(graph.class_of(node)), tensors.symbols())},
                   {"text", text + closing},
                   {"reads", graph.children(node)},
                   {"isPermute", graph.op(node) == tensors.ops().permute},
                   {"isNew", index(node) >= first_new}});
  }
  return all;
}

/// egraph-serialize has one number for a cost. That is the objective's first measure here, and a
/// fault costs more than all the nodes together.
std::string serialize_egraph(GraphOptimizer& optimizer) {
  const Selection selection = optimizer.select();
  NamedProblem named{selection.problem()};
  double fault = 1;
  for (const auto& node : named.problem.nodes) fault += node.cost[kFirstMeasure];
  for (std::uint32_t k = 0; k < named.problem.nodes.size(); ++k) {
    extract::Cost& cost = named.problem.nodes[k].cost;
    cost = {cost[kFaults] * fault + cost[kFirstMeasure]};
    std::string op = "link";
    if (const NodeId node = selection.node(k); node != egraph::kNoNode) {
      const auto [opening, closing] = enode_label(optimizer.tensors(), optimizer.graph(), node);
      op = opening + closing;
      if (!closing.empty()) op = op.substr(1, op.size() - 2);
    }
    named.ops.push_back(std::move(op));
  }
  return write_egraph_json(named);
}

}  // namespace

Watcher Pictures::watcher() {
  Watcher watcher;
  const bool html = wanted_.html;
  if (html || wanted_.dot) {
    watcher.lowered = [this](const Model& model) { before_ = draw(model); };
    watcher.optimized = [this](const Model& model) { after_ = draw(model); };
  }
  if (html) watcher.iteration = [this](GraphOptimizer& each) { return note_iteration(each); };
  watcher.extracted = [this, html](GraphOptimizer& optimizer) {
    if (wanted_.egraph_json) egraph_json_ = serialize_egraph(optimizer);
    if (!html) return;
    for (const NodeId node : optimizer.choice()) {
      if (node != egraph::kNoNode) chosen_.push_back(node);
    }
  };
  return watcher;
}

bool Pictures::note_iteration(GraphOptimizer& optimizer) {
  const egraph::EGraph& graph = optimizer.tensors().graph();
  const rewrite::Runner& runner = optimizer.runner();
  Json fired = Json::array();
  for (std::size_t k = 0; k < profile_.size(); ++k) {
    const std::uint64_t merges = runner.profile()[k].merges - profile_[k].merges;
    if (merges > 0) fired.push_back(Json::array({runner.rules()[k].name, merges}));
  }
  drawing_ =
      drawing_ && graph.node_count() <= kDrawnNodes && iterations_.size() <= kDrawnIterations;
  const std::size_t first_new = iterations_.empty() ? graph.node_id_count() : node_ids_;
  iterations_.push_back(
      json_text({{"nodes", graph.node_count()},
                 {"classes", graph.class_count()},
                 {"fired", fired},
                 {"enodes", drawing_ ? enodes_json(optimizer, first_new) : Json()}}));
  node_ids_ = graph.node_id_count();
  profile_.assign(runner.profile().begin(), runner.profile().end());
  return iterations_.size() <= kChartedIterations;
}

std::string Pictures::page_data(const Report& report, const std::string& title) {
  give_reasons(after_, report);
  Json iterations = Json::array();
  for (const std::string& each : iterations_) iterations.push_back(Json::parse(each));
  return json_text({{"model", title},
                    {"sizes", Json::array({format_bytes(report.before.bytes),
                                           format_bytes(report.after.bytes)})},
                    {"report", Json::parse(to_json(report))},
                    {"before", boxes_json(before_)},
                    {"after", boxes_json(after_)},
                    {"iterations", iterations},
                    {"chosen", chosen_},
                    {"drawnNodes", kDrawnNodes},
                    {"drawnIterations", kDrawnIterations}});
}

std::string Pictures::dot(const Report& report) {
  give_reasons(after_, report);
  return to_dot(before_, after_);
}

std::string page(const std::string& json) {
  std::string html(page_files().front().text);
  const auto fill = [&](std::string_view name, std::string_view text) {
    const std::string slot = fmt::format("{{{{{}}}}}", name);
    html.replace(html.find(slot), slot.size(), text);
  };
  for (const EmbeddedFile& file : page_files().subspan(1)) fill(file.name, file.text);
  // Only "<" can end a script element, and JSON has it only in strings. The data goes in last, so
  // that nothing in it is taken for a slot.
  std::string data;
  for (const char& c : json)
    data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  fill("data", data);
  return html;
}

}  // namespace untwist::cli

#include "backends/cost/estimate.hpp"

#include <algorithm>

#include "engine/tensor/tally.hpp"

namespace untwist {
namespace {

/// The memory of one tensor and its views, from the node that writes it to the last that reads it.
struct Buffer {
  double bytes;
  std::size_t first, last;
};

class Estimator {
 public:
  Estimator(const Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
            const Prices& prices)
      : graph_(graph),
        opsets_(opsets),
        table_(table),
        prices_(prices),
        has_host_(std::ranges::any_of(
            prices.backend().limits,
            [](const Limit& limit) { return !limit.price && limit.penalty() >= Penalty::host; })),
        buffer_of_(graph.values.size(), kFixed),
        readers_(graph.values.size()),
        changes_(graph.nodes.size() + 2) {}

  Estimate run() {
    for (const Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) ++readers_[input];
      }
    }
    for (const ValueId input : graph_.inputs) allocate(input);
    for (const ValueId capture : graph_.captures) allocate(capture);
    for (; step_ < graph_.nodes.size(); ++step_) visit(graph_.nodes[step_]);
    for (const ValueId output : graph_.outputs) read(output);
    for (const Buffer& buffer : buffers_) {
      changes_[buffer.first] += buffer.bytes;
      changes_[buffer.last + 1] -= buffer.bytes;
    }
    double held = 0;
    for (const double change : changes_) {
      found_.peak_bytes = std::max(found_.peak_bytes, held += change);
    }
    return std::move(found_);
  }

 private:
  /// In place of a buffer, for a tensor that depends on no input.
  static constexpr std::size_t kFixed = ~std::size_t{0};

  void allocate(ValueId value) {
    buffer_of_[value] = buffers_.size();
    buffers_.push_back({byte_size(graph_.values[value].type), step_, step_});
  }

  /// Says whether the value depends on an input.
  bool read(ValueId value) {
    if (value == kNoValue || buffer_of_[value] == kFixed) return false;
    buffers_[buffer_of_[value]].last = step_;
    return true;
  }

  void visit(const Node& node) {
    const OpRow* row = table_.find(node, opsets_);
    if (row != nullptr && row->kind == OpKind::shape) return;
    bool runs = row == nullptr || row->impure || !node.bodies.empty();
    for (const ValueId input : node.inputs) runs |= read(input);
    if (!runs) return;
    for (const Body& body : node.bodies) add_body(body);
    const bool is_view = row != nullptr && row->kind == OpKind::view && read(node.input(0));
    for (const ValueId output : node.outputs) {
      if (output == kNoValue) continue;
      is_view ? void(buffer_of_[output] = buffer_of_[node.inputs[0]]) : allocate(output);
    }
    if (!has_host_ && !prices_.has_times()) return;
    const ViewedNode viewed(graph_, node, row);
    NodeView view = viewed.view();
    view.is_shared = is_view && readers_[node.inputs[0]] > 1;
    auto broken = violation(prices_.backend(), view);
    if (broken && broken->penalty >= Penalty::host) {
      found_.offenders.push_back({&graph_, &node, std::move(*broken)});
      found_.time += prices_.on_host(view);
    } else {
      found_.time += prices_.of(view).time;
    }
  }

  void add_body(const Body& body) {
    for (const ValueId captured : body.captured) read(captured);
    Estimate inner = estimate(body.graph, opsets_, table_, prices_);
    found_.time += inner.time;
    buffers_.push_back({inner.peak_bytes, step_, step_});
    std::ranges::move(inner.offenders, std::back_inserter(found_.offenders));
  }

  const Graph& graph_;
  const std::vector<Opset>& opsets_;
  const OpTable& table_;
  const Prices& prices_;
  bool has_host_;
  std::size_t step_ = 0;
  std::vector<Buffer> buffers_;
  /// By ValueId.
  std::vector<std::size_t> buffer_of_, readers_;
  /// By step: how much more memory is held than at the one before.
  std::vector<double> changes_;
  Estimate found_;
};

}  // namespace

Estimate estimate(const Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
                  const Prices& prices) {
  return Estimator(graph, opsets, table, prices).run();
}

}  // namespace untwist

#include "engine/formats/tflite/overwrites.hpp"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace untwist::tflite {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

bool shares_memory(const Node& node) {
  return is_one_of(node, {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "RESHAPE",
                          "SQUEEZE", "EXPAND_DIMS", "BITCAST"});
}

/// How many of its first operands the op may write over.
std::size_t writable_operands(const Node& node) {
  if (is_one_of(node, {"ADD", "SUB", "MUL", "DIV"})) return 2;
  return is_one_of(node, {"SOFTMAX", "DYNAMIC_UPDATE_SLICE"}) ? 1 : 0;
}

}  // namespace

std::set<std::pair<const Node*, ValueId>> unsafe_overwrites(const Graph& graph) {
  std::vector<std::vector<const Node*>> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.is("Shape")) continue;  // It is not written to the file.
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) readers[id].push_back(&node);
    }
  }
  const auto is_among = [](const auto& ids, ValueId id) { return std::ranges::count(ids, id) > 0; };
  // By ValueId: the first owner of its memory, and by owner: the last op to read what is there.
  // The graph's inputs and constants have no owner, since their memory is never shared.
  std::vector<ValueId> owners(graph.values.size(), kNoValue);
  std::vector<const Node*> last_readers(graph.values.size());
  std::set<std::pair<const Node*, ValueId>> unsafe;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) owners[id] = id;
    }
    if (node.outputs.empty() || node.outputs[0] == kNoValue) continue;
    const ValueId result = node.outputs[0];
    if (is_among(graph.outputs, result)) continue;
    const std::size_t count = shares_memory(node) ? 1 : writable_operands(node);
    for (std::size_t k = 0; k < count; ++k) {
      const ValueId id = node.input(k);
      if (id == kNoValue || owners[id] == kNoValue) continue;
      const ValueId owner = owners[id];
      if (!shares_memory(node)) {
        const TensorType& type = graph.values[id].type;
        const bool is_broadcast =
            type.shape && is_static(*type.shape) && type.shape != graph.values[result].type.shape;
        if (is_broadcast || readers[id].size() > 1 || readers[owner].size() > 1 ||
            is_among(graph.outputs, owner))
          continue;
        // A later view of the memory counts as a reader, so its own readers need not.
        if (last_readers[owner] != nullptr && last_readers[owner] > &node) {
          unsafe.emplace(&node, id);
          break;
        }
      }
      owners[result] = owner;
      if (!readers[result].empty() &&
          (last_readers[owner] == nullptr || readers[result].back() > last_readers[owner]))
        last_readers[owner] = readers[result].back();
      break;
    }
  }
  return unsafe;
}

}  // namespace untwist::tflite

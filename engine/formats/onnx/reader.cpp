// Reads a graph in two passes: the first defines every name, and the second reads the nodes. So
// nodes may come in any order, and a body finds whatever it captures.
#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/identify.hpp"
#include "engine/formats/naming.hpp"
#include "engine/formats/onnx/calls.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/onnx/type.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace onnx {
namespace {

using wire::Field;
using wire::Fields;
using Messages = std::vector<std::string_view>;

/// A Refusal that already names its node or tensor.
struct Placed {
  std::string message;
};

/// Runs `read`, and puts `place()` before the cause of a refusal.
template <class Place, class Read>
void at(Place place, Read read) {
  try {
    read();
  } catch (const Refusal& refusal) {
    throw Placed{place() + ": " + refusal.cause};
  }
}

auto named(std::string_view kind, std::string_view name) {
  return [=] { return fmt::format("{} {}", kind, quote(name)); };
}

auto node_place(std::string_view message) {
  return [=] {
    const std::string_view op = wire::find_bytes(message, NodeProto::op_type);
    const std::string_view name = wire::find_bytes(message, NodeProto::name);
    const std::string_view output = wire::find_bytes(message, NodeProto::output);
    return fmt::format("{} {}{}", op.empty() ? "the node" : op, name.empty() ? "producing " : "",
                       quote(name.empty() ? output : name));
  };
}

void read_opset(std::string_view message, std::vector<Opset>& opsets) {
  Opset& opset = import_opset(opsets, wire::find_bytes(message, OperatorSetIdProto::domain));
  const Field version = wire::find(message, OperatorSetIdProto::version);
  if (version.number == 0) return;
  if (opset.version != 0 && version.integer() < opset.version) {
    throw Refusal{fmt::format(
        "it imports the domain {} at {} and then at {}: ONNX takes the highest and ONNX Runtime "
        "the last, so remove one",
        quote(opset.domain.empty() ? "ai.onnx" : opset.domain), opset.version, version.integer())};
  }
  opset.version = std::max<std::int64_t>(version.integer(), 0);
}

/// A training step reads inner values by name and rewrites initializers, so neither could change.
void check_training(std::string_view message) {
  const auto has = [](std::string_view in, auto number) {
    return wire::find(in, number).number != 0;
  };
  if (has(wire::find_bytes(message, TrainingInfoProto::algorithm), GraphProto::node) ||
      has(message, TrainingInfoProto::initialization_binding) ||
      has(message, TrainingInfoProto::update_binding)) {
    throw Refusal{"it holds a training step (training_info); export it for inference"};
  }
}

/// A function's default attribute passes through unread.
void check_default(std::string_view message) {
  check_opaque_attribute(message);
  if (wire::find(message, AttributeProto::g).number != 0 ||
      wire::find(message, AttributeProto::graphs).number != 0) {
    throw Refusal{
        fmt::format("a graph is not supported as the default of a function's attribute {}",
                    quote(wire::find_bytes(message, AttributeProto::name)))};
  }
}

/// An AttributeProto, with no tensor or graph read yet.
struct StoredAttribute {
  std::string_view name;
  std::int64_t type = AttributeType::UNDEFINED;
  bool is_reference = false;
  float real = 0;
  std::int64_t integer = 0;
  std::vector<float> reals;
  std::vector<std::int64_t> integers;
  /// Strings, a tensor or graphs.
  Messages parts;
  Passthrough passthrough;

  std::string_view text() const { return parts.empty() ? std::string_view() : parts.back(); }
  /// As wire::find_message() does, refuses a message that comes in pieces.
  std::string_view part() const {
    if (parts.size() > 1) throw wire::Malformed{parts[1].data()};
    return text();
  }
};

/// The type of the attribute whose value is in the field `number`.
std::int64_t type_of_field(std::uint32_t number) {
  if (number == AttributeProto::graphs) return AttributeType::GRAPHS;
  if (number == AttributeProto::sparse_tensor) return AttributeType::SPARSE_TENSOR;
  const bool in_step = number >= AttributeProto::f && number <= AttributeProto::strings;
  return in_step ? std::int64_t{number} - 1 : std::int64_t{AttributeType::UNDEFINED};
}

StoredAttribute scan_attribute(std::string_view message) {
  StoredAttribute stored;
  const Field type = wire::find(message, AttributeProto::type);
  if (type.number != 0) stored.type = type.integer();
  for (const Field& field : Fields(message)) {
    const std::int64_t implied = type_of_field(field.number);
    if (stored.type == AttributeType::UNDEFINED) stored.type = implied;  // IR 1 states no type
    if (implied != AttributeType::UNDEFINED && implied != stored.type) continue;
    switch (field.number) {
      case AttributeProto::name: stored.name = field.bytes(); break;
      case AttributeProto::type: break;
      case AttributeProto::ref_attr_name: stored.is_reference = !field.bytes().empty(); break;
      case AttributeProto::f: stored.real = field.real(); break;
      case AttributeProto::i: stored.integer = field.integer(); break;
      case AttributeProto::floats: field.append_to(stored.reals); break;
      case AttributeProto::ints: field.append_to(stored.integers); break;
      default:
        if (implied == AttributeType::UNDEFINED) stored.passthrough += field.encoded;
        if (implied != AttributeType::UNDEFINED) stored.parts.push_back(field.bytes());
    }
  }
  return stored;
}

/// The parts of a GraphProto or a FunctionProto.
struct Parts {
  Messages nodes;
  Messages inputs;
  Messages outputs;
  Messages value_info;
  std::vector<Field> initializers;
};

class Reader {
 public:
  Reader(const SharedBytes& bytes, const std::optional<std::string>& path)
      : bytes_(bytes), reading_(path) {}

  Model read() {
    Model& model = reading_.model;
    model.ir_version = 0;
    Messages graphs;
    Messages functions;
    for (const Field& field : Fields(bytes_.view)) {
      switch (field.number) {
        case ModelProto::ir_version: model.ir_version = field.integer(); break;
        case ModelProto::opset_import: read_opset(field.bytes(), model.opsets); break;
        case ModelProto::graph: graphs.push_back(field.bytes()); break;
        case ModelProto::functions: functions.push_back(field.bytes()); break;
        case ModelProto::metadata_props:
          model.metadata.emplace_back(
              wire::find_bytes(field.bytes(), StringStringEntryProto::key),
              wire::find_bytes(field.bytes(), StringStringEntryProto::value));
          break;
        case ModelProto::training_info: check_training(field.bytes()); [[fallthrough]];
        default: model.passthrough += field.encoded;
      }
    }
    check_header(graphs.size());
    Scope scope(reading_, model.graph);
    read_graph(graphs[0], scope);
    keep_annotated(model.graph);
    model.storage.lists_types = lists_types_;
    for (const std::string_view function : functions) read_function(function);
    check_functions(model.functions);
    return std::move(model);
  }

 private:
  void check_header(std::size_t graphs) {
    Model& model = reading_.model;
    if (graphs == 0) throw Refusal{"it has no graph: it is truncated, or not an ONNX model"};
    if (graphs > 1) throw Refusal{"it has more than one main graph, as two files joined would"};
    if (model.ir_version <= 0) throw Refusal{"it has no ir_version, so it is not an ONNX model"};
    if (!model.opsets.empty()) return;
    if (model.ir_version >= 3) throw Refusal{"it imports no opset: it is truncated, or malformed"};
    model.opsets.push_back({"", 1});
  }

  void read_graph(std::string_view message, Scope& scope) {
    Graph& graph = scope.graph();
    Parts parts;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case GraphProto::node: add_node(field, parts); break;
        case GraphProto::name: graph.name = field.bytes(); break;
        case GraphProto::input: parts.inputs.push_back(field.bytes()); break;
        case GraphProto::output: parts.outputs.push_back(field.bytes()); break;
        case GraphProto::value_info: parts.value_info.push_back(field.bytes()); break;
        case GraphProto::initializer:
        case GraphProto::sparse_initializer: parts.initializers.push_back(field); break;
        default: graph.passthrough += field.encoded;
      }
      check_value_count(parts.inputs.size() + parts.initializers.size());
    }
    try {
      annotated_tensors(graph);
    } catch (const wire::Malformed&) {
      throw Refusal{"its quantization annotations are damaged"};
    }
    scope.reserve(parts.inputs.size() + parts.initializers.size() + parts.nodes.size());
    for (const std::string_view input : parts.inputs) {
      const std::string_view name = wire::find_bytes(input, ValueInfoProto::name);
      at(named("input", name),
         [&] { read_declaration(input, true, graph.values[define_input(name, scope)], reading_); });
    }
    const std::size_t first_inner = graph.values.size();
    for (const Field& initializer : parts.initializers) read_initializer(initializer, scope);
    std::erase_if(graph.inputs, [&](ValueId input) { return graph.values[input].constant; });
    read_nodes(parts, first_inner, scope);
    for (const std::string_view output : parts.outputs) {
      const std::string_view name = wire::find_bytes(output, ValueInfoProto::name);
      at(named("output", name), [&] {
        const ValueId id = add_output(name, scope);
        GraphValue& value = graph.values[id];
        if (id >= first_inner || value.constant) read_declaration(output, true, value, reading_);
      });
    }
  }

  void read_function(std::string_view message) {
    Function function;
    Parts parts;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case FunctionProto::name: function.name = field.bytes(); break;
        case FunctionProto::domain: function.domain = plain_domain(field.bytes()); break;
        case FunctionProto::overload: function.overload = field.bytes(); break;
        case FunctionProto::opset_import: read_opset(field.bytes(), function.opsets); break;
        case FunctionProto::attribute: function.attributes.emplace_back(field.bytes()); break;
        case FunctionProto::node: add_node(field, parts); break;
        case FunctionProto::input: parts.inputs.push_back(field.bytes()); break;
        case FunctionProto::output: parts.outputs.push_back(field.bytes()); break;
        case FunctionProto::value_info: parts.value_info.push_back(field.bytes()); break;
        case FunctionProto::attribute_proto: check_default(field.bytes()); [[fallthrough]];
        default: function.passthrough += field.encoded;
      }
    }
    function.lists_types = !parts.value_info.empty();
    reading_.count_node();
    try {
      at([] { return std::string("its inputs or outputs"); },
         [&] {
           Scope scope(reading_, function.graph);
           for (const std::string_view name : parts.inputs) define_input(name, scope);
           read_nodes(parts, 0, scope);
           for (const std::string_view name : parts.outputs) add_output(name, scope);
         });
    } catch (const Placed& placed) {
      throw Placed{fmt::format("function {}: {}", quote(function.name), placed.message)};
    }
    reading_.model.functions.push_back(std::move(function));
  }

  void add_node(const Field& field, Parts& parts) {
    reading_.count_node();
    parts.nodes.push_back(field.bytes());
  }

  static ValueId define_input(std::string_view name, Scope& scope) {
    if (name.empty()) throw Refusal{"an input has no name"};
    return scope.graph().inputs.emplace_back(scope.define(name));
  }

  static ValueId add_output(std::string_view name, Scope& scope) {
    const ValueId id = scope.find(name);
    if (id == kNoValue) throw Refusal{"nothing defines " + quote(name)};
    return scope.graph().outputs.emplace_back(id);
  }

  void read_initializer(const Field& field, Scope& scope) {
    const bool sparse = field.number == GraphProto::sparse_initializer;
    const std::string_view name = wire::find_bytes(
        sparse ? wire::find_bytes(field.bytes(), SparseTensorProto::values) : field.bytes(),
        TensorProto::name);
    at(named("initializer", name), [&] {
      if (name.empty()) throw Refusal{"it has no name"};
      TensorPtr tensor = sparse ? read_sparse_tensor(field.bytes(), bytes_.owner, reading_, false)
                                : read_tensor(field.bytes(), bytes_.owner, reading_);
      std::vector<GraphValue>& values = scope.graph().values;
      ValueId id = scope.find_here(name);
      const bool is_input = id != kNoValue && !values[id].constant && !values[id].fallback;
      if (!is_input) id = scope.define(name);
      // Before IR 4 every initializer had to be listed as an input, and none could be overridden.
      if (is_input && reading_.model.ir_version >= 4) {
        values[id].fallback = std::move(tensor);
      } else {
        values[id].passthrough = wire::without(values[id].passthrough, ValueInfoProto::type);
        make_constant(values[id], std::move(tensor));
      }
    });
  }

  /// value_info is not believed for the values before `first_inner`.
  void read_nodes(const Parts& parts, std::size_t first_inner, Scope& scope) {
    Graph& graph = scope.graph();
    auto next_output = static_cast<ValueId>(graph.values.size());
    for (const std::string_view node : parts.nodes) {
      at(node_place(node), [&] {
        for (const Field& field : Fields(node)) {
          if (field.number == NodeProto::output && !field.bytes().empty())
            scope.define(field.bytes());
        }
      });
    }
    for (const std::string_view info : parts.value_info) {
      lists_types_ = true;
      const std::string_view name = wire::find_bytes(info, ValueInfoProto::name);
      const ValueId id = scope.find_here(name);
      if (id == kNoValue || id < first_inner) continue;
      at(named("value_info", name),
         [&] { read_declaration(info, false, graph.values[id], reading_); });
    }
    graph.nodes.reserve(parts.nodes.size());
    for (const std::string_view message : parts.nodes) {
      at(node_place(message), [&] {
        Node node = read_node(message, next_output, scope);
        const bool one_result = node.outputs.size() == 1 && node.outputs[0] != kNoValue;
        if (TensorPtr tensor = one_result ? constant_of(node) : nullptr) {
          make_constant(graph.values[node.outputs[0]], std::move(tensor));
        } else {
          graph.nodes.push_back(std::move(node));
        }
      });
    }
    try {
      sort_nodes(graph);
    } catch (const Refusal& refusal) {
      throw Placed{refusal.cause};
    }
  }

  Node read_node(std::string_view message, ValueId& next_output, Scope& scope) {
    Node node;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case NodeProto::input: node.inputs.push_back(operand(field.bytes(), scope)); break;
        case NodeProto::output:
          node.outputs.push_back(field.bytes().empty() ? kNoValue : next_output++);
          break;
        case NodeProto::name: node.name = field.bytes(); break;
        case NodeProto::op_type: node.op = field.bytes(); break;
        case NodeProto::domain: node.domain = plain_domain(field.bytes()); break;
        case NodeProto::overload: node.overload = field.bytes(); break;
        case NodeProto::attribute: read_attribute(field.bytes(), node, scope); break;
        default: node.passthrough += field.encoded;
      }
    }
    check_node(node);
    return node;
  }

  static ValueId operand(std::string_view name, Scope& scope) {
    if (name.empty()) return kNoValue;
    const ValueId id = scope.find(name);
    if (id == kNoValue) throw Refusal{"it reads " + quote(name) + ", which nothing defines"};
    return id;
  }

  void read_attribute(std::string_view message, Node& node, Scope& scope) {
    StoredAttribute stored = scan_attribute(message);
    const auto add = [&](AttributeValue value) {
      node.attributes.push_back(
          {std::string(stored.name), std::move(value), std::move(stored.passthrough)});
    };
    switch (stored.is_reference ? AttributeType::UNDEFINED : stored.type) {
      case AttributeType::FLOAT: return add(stored.real);
      case AttributeType::INT: return add(stored.integer);
      case AttributeType::STRING: return add(std::string(stored.text()));
      case AttributeType::FLOATS: return add(std::move(stored.reals));
      case AttributeType::INTS: return add(std::move(stored.integers));
      case AttributeType::STRINGS:
        return add(std::vector<std::string>(stored.parts.begin(), stored.parts.end()));
      case AttributeType::TENSOR: return add(read_tensor(stored.part(), bytes_.owner, reading_));
      case AttributeType::SPARSE_TENSOR:
        return add(read_sparse_tensor(stored.part(), bytes_.owner, reading_, true));
      case AttributeType::GRAPH: return read_body(stored.part(), stored, node, scope);
      case AttributeType::GRAPHS:
        for (const std::string_view graph : stored.parts) read_body(graph, stored, node, scope);
        if (!stored.parts.empty()) return;
        break;
      default: break;
    }
    check_opaque_attribute(message);
    stored.passthrough.clear();
    add(opaque_attribute(wire::without(message, AttributeProto::name)));
  }

  void read_body(std::string_view message, StoredAttribute& stored, Node& node, Scope& outer) {
    reading_.count_node();
    Body& body = node.bodies.emplace_back();
    body.attribute = stored.name;
    body.listed = stored.type == AttributeType::GRAPHS;
    body.passthrough = std::exchange(stored.passthrough, {});
    Scope scope(outer, body);
    read_graph(message, scope);
  }

  const SharedBytes& bytes_;
  Reading reading_;
  bool lists_types_ = false;
};

std::string explain(const wire::Malformed& fault, std::string_view bytes) {
  // Every writer of ONNX begins with ir_version.
  if (!bytes.starts_with('\x08')) return "this is not an ONNX model";
  const auto offset =
      reinterpret_cast<std::uintptr_t>(fault.at) - reinterpret_cast<std::uintptr_t>(bytes.data());
  if (offset > bytes.size()) return "the file is damaged";
  try {
    wire::find(bytes, ModelProto::graph);
  } catch (const wire::Malformed& outermost) {
    if (outermost.truncated) {
      return fmt::format("the file is truncated: it ends at byte {}, inside the field at byte {}",
                         bytes.size(), outermost.at - bytes.data());
    }
  }
  return fmt::format("the file is damaged, or not an ONNX model: bad field at byte {}", offset);
}

}  // namespace
}  // namespace onnx

Model parse_onnx(const SharedBytes& bytes, const std::string& name,
                 const std::optional<std::string>& path) {
  std::string cause;
  try {
    if (bytes.view.empty()) throw Refusal{"the file is empty"};
    return onnx::Reader(bytes, path).read();
  } catch (const onnx::Placed& placed) {
    cause = placed.message;
  } catch (const Refusal& refusal) {
    cause = refusal.cause;
  } catch (const wire::Malformed& fault) {
    cause = onnx::explain(fault, bytes.view);
  }
  if (const std::string_view format = identify_format(bytes.view); !format.empty()) {
    cause = fmt::format("this is {}, not an ONNX model", format);
  }
  std::ranges::replace_if(cause, [](unsigned char c) { return c < ' '; }, '?');
  throw InputError(name + ": " + cause);
}

}  // namespace untwist

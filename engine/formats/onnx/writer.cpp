// Builds the file as a rope, in which a weight is only a reference to where it lies.
#include <algorithm>
#include <cmath>

#include "engine/formats/limits.hpp"
#include "engine/formats/naming.hpp"
#include "engine/formats/onnx/calls.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/onnx/type.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/support/error.hpp"

namespace untwist {

/// Protobuf's own parser refuses a field that comes within a few bytes of the limit.
constexpr std::uint64_t kMaxWritten = limits::kMaxFileBytes - 1024;

namespace onnx {
namespace {

using wire::put_bytes;
using wire::put_integer;
using wire::put_message;
using wire::put_unless_empty;

/// Imported for an Identity or a Constant in a model that imports no standard opset.
constexpr std::int64_t kDefaultOpset = 16;

/// Writes the field that holds an attribute's value, and returns the attribute's type.
struct AttributeWriter {
  Rope& out;
  DataFile& data;

  std::int64_t operator()(std::int64_t value) const {
    put_integer(out.text(), AttributeProto::i, value);
    return AttributeType::INT;
  }
  std::int64_t operator()(float value) const {
    wire::put_real(out.text(), AttributeProto::f, value);
    return AttributeType::FLOAT;
  }
  std::int64_t operator()(const std::string& value) const {
    put_bytes(out.text(), AttributeProto::s, value);
    return AttributeType::STRING;
  }
  std::int64_t operator()(const std::vector<std::int64_t>& values) const {
    for (const std::int64_t value : values) put_integer(out.text(), AttributeProto::ints, value);
    return AttributeType::INTS;
  }
  std::int64_t operator()(const std::vector<float>& values) const {
    for (const float value : values) wire::put_real(out.text(), AttributeProto::floats, value);
    return AttributeType::FLOATS;
  }
  std::int64_t operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) put_bytes(out.text(), AttributeProto::strings, value);
    return AttributeType::STRINGS;
  }
  std::int64_t operator()(const TensorPtr& tensor) const {
    if (is_sparse(*tensor)) {
      put_message(out, AttributeProto::sparse_tensor, write_sparse_tensor(*tensor, {}, data));
      return AttributeType::SPARSE_TENSOR;
    }
    const std::string name = tensor->origin ? tensor->origin->name : "";
    put_message(out, AttributeProto::t, write_tensor(*tensor, name, data));
    return AttributeType::TENSOR;
  }
  std::int64_t operator()(const OpaqueAttribute& opaque) const {
    out.text() += opaque.encoded;
    return AttributeType::UNDEFINED;
  }
};

Rope write_attribute(const Attribute& attribute, DataFile& data) {
  Rope out;
  put_bytes(out.text(), AttributeProto::name, attribute.name);
  const std::int64_t type = std::visit(AttributeWriter{out, data}, attribute.value);
  if (type != AttributeType::UNDEFINED) put_integer(out.text(), AttributeProto::type, type);
  out.text() += attribute.passthrough;
  return out;
}

void put_opsets(std::string& out, std::uint32_t number, std::vector<Opset> opsets,
                std::int64_t needed_standard) {
  if (needed_standard != 0 && opset_version(opsets, "") == 0)
    opsets.push_back({"", needed_standard});
  for (const Opset& opset : opsets) {
    std::string entry;
    put_bytes(entry, OperatorSetIdProto::domain, opset.domain);
    put_integer(entry, OperatorSetIdProto::version, opset.version);
    put_bytes(out, number, entry);
  }
}

/// The same numbers as f64, or null if that would not be exact.
TensorPtr as_doubles(const Tensor& tensor) {
  if (!is_integer(tensor.dtype) && tensor.dtype != DType::boolean) return nullptr;
  const std::vector<double> numbers = to_doubles(tensor);
  const bool exact = std::ranges::all_of(numbers, [](double x) { return std::abs(x) < 0x1p53; });
  return exact ? make_tensor(DType::f64, tensor.dims, std::span(numbers)) : nullptr;
}

/// Writes the main graph or one function, with the bodies inside it.
class Writer {
 public:
  Writer(const Model& model, const Function* function, DataFile& data)
      : model_(model),
        function_(function),
        data_(data),
        namer_(function ? function->graph : model.graph),
        opset_(opset_version(function ? function->opsets : model.opsets, "")) {
    if (opset_ == 0) opset_ = opset_version(model.opsets, "");
    if (opset_ == 0) opset_ = kDefaultOpset;
  }

  /// The standard opset, if a node was added that needs it; else 0.
  std::int64_t needed_opset() const { return added_nodes_ ? opset_ : 0; }
  /// Whether an initializer is not among its graph's inputs, which IR 3 does not allow.
  bool has_unlisted_initializer() const { return has_unlisted_initializer_; }

  Rope write_main(std::int64_t ir_version) {
    lists_initializers_ = ir_version < 4;
    Level level{model_.graph, namer_.name_root(), Kind::main};
    return write_graph(level, "main");
  }

  Rope write_function() {
    Level level{function_->graph, namer_.name_root(), Kind::function};
    std::string& text = level.out.text();
    put_bytes(text, FunctionProto::name, function_->name);
    for (const ValueId id : level.graph.inputs)
      put_bytes(text, FunctionProto::input, level.names[id]);
    for (const std::string_view name : write_nodes(level))
      put_bytes(text, FunctionProto::output, name);
    for (const std::string& name : function_->attributes)
      put_bytes(text, FunctionProto::attribute, name);
    put_opsets(text, FunctionProto::opset_import, function_->opsets, needed_opset());
    put_bytes(text, FunctionProto::domain, function_->domain);
    put_unless_empty(text, FunctionProto::overload, function_->overload);
    for (ValueId id = 0; function_->lists_types && id < level.names.size(); ++id) {
      put_value_info(level, FunctionProto::value_info, id);
    }
    text += function_->passthrough;
    return std::move(level.out);
  }

 private:
  enum class Kind : std::uint8_t { main, body, function };

  /// One graph being written.
  struct Level {
    const Graph& graph;
    ValueNames names;
    Kind kind;
    Rope out;
    /// Initializers, which follow the nodes.
    Rope tensors;
    /// Constants that are written as initializers, and for IR 3 as inputs too.
    std::vector<ValueId> initializers;

    void put_node(const Rope& node) {
      if (kind == Kind::function) return put_message(out, FunctionProto::node, node);
      put_message(out, GraphProto::node, node);
    }
  };

  Rope write_graph(Level& level, std::string_view default_name) {
    const Graph& graph = level.graph;
    std::string& text = level.out.text();
    const std::vector<std::string_view> outputs = write_nodes(level);
    put_bytes(text, GraphProto::name, graph.name.empty() ? default_name : graph.name);
    for (const ValueId id : graph.inputs) {
      if (const TensorPtr& tensor = graph.values[id].fallback) put_initializer(level, *tensor, id);
    }
    level.out.append(level.tensors);
    for (const ValueId id : graph.inputs) {
      put_bytes(text, GraphProto::input,
                write_boundary(graph.values[id], level.names[id], symbols()));
    }
    list_initializers(level);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      put_bytes(text, GraphProto::output,
                write_boundary(graph.values[graph.outputs[k]], outputs[k], symbols()));
    }
    list_inner_types(level);
    text += graph.passthrough;
    return std::move(level.out);
  }

  void list_initializers(Level& level) {
    if (level.initializers.empty()) return;
    if (!lists_initializers_ || level.kind != Kind::main) {
      has_unlisted_initializer_ = true;
    }
    if (has_unlisted_initializer_) return;
    for (const ValueId id : level.initializers) {
      const GraphValue listed{.type = TensorType::of(*level.graph.values[id].constant)};
      put_bytes(level.out.text(), GraphProto::input,
                write_boundary(listed, level.names[id], symbols()));
    }
  }

  void list_inner_types(Level& level) {
    const Graph& graph = level.graph;
    const bool all = function_ ? function_->lists_types : model_.storage.lists_types;
    std::vector<bool> listed(graph.values.size());
    for (const Node& node : graph.nodes) {
      // No reader can infer what a foreign op gives.
      if (!all && (node.domain.empty() || function_)) continue;
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) listed[id] = true;
      }
    }
    for (const ValueId id : level.initializers)
      listed[id] = all && !graph.values[id].passthrough.empty();
    for (const ValueId id : graph.outputs) listed[id] = false;
    for (ValueId id = 0; id < listed.size(); ++id) {
      if (listed[id]) put_value_info(level, GraphProto::value_info, id);
    }
  }

  void put_value_info(Level& level, std::uint32_t number, ValueId id) {
    if (level.names[id].empty()) return;
    put_unless_empty(level.out.text(), number,
                     write_value_info(level.graph.values[id], level.names[id], symbols()));
  }

  /// Writes constants, nodes, and an Identity for each output that needs one. Returns the names of
  /// the outputs.
  std::vector<std::string_view> write_nodes(Level& level) {
    const Graph& graph = level.graph;
    // Whether a value may stand as an output as it is.
    std::vector<bool> direct(graph.values.size());
    std::vector<bool> stored(graph.values.size(), true);
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) direct[id] = true, stored[id] = false;
      }
    }
    for (const ValueId id : graph.captures) stored[id] = false;
    for (const ValueId id : graph.inputs) {
      stored[id] = false;
      // Before opset 16, Identity does not take every type that is no tensor.
      const bool uncopyable = graph.values[id].type.dtype == DType::unknown && opset_ < 16;
      direct[id] = level.kind == Kind::main || (level.kind == Kind::body && uncopyable);
    }

    std::vector<std::string_view> outputs;
    outputs.reserve(graph.outputs.size());
    for (const ValueId id : graph.outputs) outputs.push_back(level.names[id]);
    std::vector<std::size_t> copied;
    std::vector<bool> seen(graph.values.size());
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const ValueId id = graph.outputs[k];
      const bool repeat = seen[id];
      seen[id] = true;
      if (repeat ? level.kind == Kind::main : direct[id]) continue;
      copied.push_back(k);
      // A constant gives up its name to the output. Any other value keeps its own.
      (stored[id] && !repeat ? level.names[id] : outputs[k]) = namer_.new_value(outputs[k]);
    }

    for (ValueId id = 0; id < stored.size(); ++id) {
      if (stored[id] && !level.names[id].empty()) put_constant(level, id);
    }
    for (const Node& node : graph.nodes) level.put_node(write_node(node, level));
    for (const std::size_t k : copied) {
      add_node(level, "Identity", level.names[graph.outputs[k]], outputs[k]);
    }
    return outputs;
  }

  void put_constant(Level& level, ValueId id) {
    const TensorPtr& tensor = level.graph.values[id].constant;
    const std::string_view name = level.names[id];
    if (is_sparse(*tensor) && (function_ || tensor->origin->sparse_in_node)) {
      add_node(level, "Constant", {}, name, {{"sparse_value", tensor}});
    } else if (!function_) {
      put_initializer(level, *tensor, id);
      level.initializers.push_back(id);
    } else if (const TensorPtr doubles = opset_ < 9 ? as_doubles(*tensor) : nullptr) {
      // Before opset 9, Constant gives only floats.
      const std::string_view wide = namer_.new_value(name);
      add_node(level, "Constant", {}, wide, {{"value", doubles}});
      add_node(level, "Cast", wide, name, {{"to", static_cast<std::int64_t>(tensor->dtype)}});
    } else {
      add_node(level, "Constant", {}, name, {{"value", tensor}});
    }
  }

  void put_initializer(Level& level, const Tensor& tensor, ValueId id) {
    if (is_sparse(tensor)) {
      put_message(level.tensors, GraphProto::sparse_initializer,
                  write_sparse_tensor(tensor, level.names[id], data_));
    } else {
      put_message(level.tensors, GraphProto::initializer,
                  write_tensor(tensor, level.names[id], data_));
    }
  }

  void add_node(Level& level, std::string_view op, std::string_view input, std::string_view output,
                const std::optional<Attribute>& attribute = {}) {
    added_nodes_ = true;
    Rope node;
    put_unless_empty(node.text(), NodeProto::input, input);
    put_bytes(node.text(), NodeProto::output, output);
    put_unless_empty(node.text(), NodeProto::name, namer_.new_node(op));
    put_bytes(node.text(), NodeProto::op_type, op);
    if (attribute) put_message(node, NodeProto::attribute, write_attribute(*attribute, data_));
    level.put_node(node);
  }

  Rope write_node(const Node& node, const Level& level) {
    if (!node.layout.is_standard() && !calls_kernel(model_, node)) {
      throw InternalError(describe(level.graph, node) + " is in a layout that ONNX cannot state");
    }
    const auto name = [&](ValueId id) { return id == kNoValue ? "" : level.names[id]; };
    Rope out;
    std::string& text = out.text();
    text.reserve(256);
    for (const ValueId id : node.inputs) put_bytes(text, NodeProto::input, name(id));
    for (const ValueId id : node.outputs) put_bytes(text, NodeProto::output, name(id));
    put_unless_empty(text, NodeProto::name, namer_.name_node(node));
    put_bytes(text, NodeProto::op_type, node.op);
    for (const Attribute& attribute : node.attributes) {
      put_message(out, NodeProto::attribute, write_attribute(attribute, data_));
    }
    for (std::span<const Body> bodies = node.bodies; !bodies.empty();) {
      put_message(out, NodeProto::attribute, write_bodies(take_attribute(bodies), level.names));
    }
    put_unless_empty(text, NodeProto::domain, node.domain);
    put_unless_empty(text, NodeProto::overload, node.overload);
    if (node.passthrough.empty()) return out;
    std::vector<std::string_view> names;
    std::ranges::transform(node.inputs, std::back_inserter(names), name);
    std::ranges::transform(node.outputs, std::back_inserter(names), name);
    text += without_stale_sharding(node, names);
    return out;
  }

  Rope write_bodies(std::span<const Body> bodies, const ValueNames& outer) {
    const Body& first = bodies.front();
    Rope out;
    put_bytes(out.text(), AttributeProto::name, first.attribute);
    for (const Body& body : bodies) {
      Level level{body.graph, namer_.name_body(body, outer), Kind::body};
      put_message(out, first.listed ? AttributeProto::graphs : AttributeProto::g,
                  write_graph(level, first.attribute));
    }
    put_integer(out.text(), AttributeProto::type,
                first.listed ? AttributeType::GRAPHS : AttributeType::GRAPH);
    out.text() += first.passthrough;
    return out;
  }

  const SymbolTable& symbols() const { return model_.symbols; }

  const Model& model_;
  const Function* function_;
  DataFile& data_;
  Namer namer_;
  std::int64_t opset_;
  bool lists_initializers_ = false;
  bool added_nodes_ = false;
  bool has_unlisted_initializer_ = false;
};

Rope write_model(const Model& model, DataFile& data) {
  const std::vector<Function> kernels = kernel_functions(model);
  const bool has_functions = !model.functions.empty() || !kernels.empty();
  const std::int64_t least = std::max(model.ir_version, has_functions ? kFunctionsSince : 0);
  Writer writer(model, nullptr, data);
  const Rope graph = writer.write_main(least);
  // IR 3 brought opset imports, and 4 initializers that are no inputs.
  const std::int64_t ir_version = writer.has_unlisted_initializer() ? 4 : 3;
  Rope out;
  std::string& text = out.text();
  put_integer(text, ModelProto::ir_version, std::max(least, ir_version));
  text += model.passthrough;
  put_message(out, ModelProto::graph, graph);
  put_opsets(text, ModelProto::opset_import, model.opsets, writer.needed_opset());
  for (const auto& [key, value] : model.metadata) {
    put_bytes(text, ModelProto::metadata_props, write_entry(key, value));
  }
  for (const auto* functions : {&model.functions, &kernels}) {
    for (const Function& function : *functions) {
      put_message(out, ModelProto::functions, Writer(model, &function, data).write_function());
    }
  }
  return out;
}

}  // namespace
}  // namespace onnx

std::string serialize_onnx(const Model& model) {
  DataFile none;
  const Rope content = onnx::write_model(model, none);
  if (content.size() <= kMaxWritten) return content.flatten();
  throw OutputError("the model passes protobuf's limit of 2 GiB; write it to a file");
}

void stage_onnx(const Model& model, const std::string& path, OutputFiles& files) {
  using Takes = DataFile::Takes;
  for (const Takes takes :
       {model.storage.external_data ? Takes::new_and_external : Takes::none, Takes::all}) {
    DataFile data(model, path, takes);
    const Rope content = onnx::write_model(model, data);
    if (content.size() <= kMaxWritten) return data.stage(content, files);
  }
  throw OutputError("cannot write " + path + ": even without its weights, it passes 2 GiB");
}

}  // namespace untwist

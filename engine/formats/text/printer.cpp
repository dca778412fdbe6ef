// Prints a node on a line, with each constant just before its first reader.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "engine/formats/naming.hpp"
#include "engine/formats/onnx/calls.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/onnx/type.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/text/attribute.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/formats/text/type.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist {
namespace text {
namespace {

namespace fs = std::filesystem;

std::string print_op(const std::string& domain, const std::string& op) {
  if (op.find('.') != std::string::npos) return in_quotes(op);
  if (!domain.empty()) return spell(domain + "." + op);
  return is_standard_op(op) ? op : in_quotes(op);
}

std::string print_op_tags(const std::string& domain, const std::string& op,
                          const std::string& overload) {
  std::string text;
  if (op.find('.') != std::string::npos) text += fmt::format(" @domain({})", in_quotes(domain));
  if (!overload.empty()) text += fmt::format(" @overload({})", in_quotes(overload));
  return text;
}

/// For reading only: no file holds a node in another layout.
std::string print_layout(const Model& model, const Node& node) {
  const Layout& layout = node.layout;
  if (layout.is_standard() || onnx::calls_kernel(model, node)) return {};
  const auto side = [](const std::vector<Perm>& perms) {
    std::string text;
    for (const Perm& perm : perms) text += " " + print_attribute({}, {"", perm}, {});
    return text;
  };
  return fmt::format(" @layout(in{}, out{})", side(layout.inputs), side(layout.outputs));
}

void join(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

class Printer {
 public:
  Printer(const Model& model, Elsewhere elsewhere, bool with_annotations)
      : model_(model), elsewhere_(std::move(elsewhere)), with_annotations_(with_annotations) {}

  /// `settings` are lines that end the header.
  std::string print(std::string_view settings) {
    const std::vector<Function> kernels = onnx::kernel_functions(model_);
    const auto ir = std::max(model_.ir_version, kernels.empty() ? 0 : onnx::kFunctionsSince);
    std::string header = fmt::format("untwist graph {}\nir {}\n", kVersion, ir);
    header += print_opsets(model_.opsets, "");
    for (const auto& [key, value] : model_.metadata) {
      header += fmt::format("metadata {} {}\n", in_quotes(key), in_quotes(value));
    }
    if (const std::string tag = annotation(model_.passthrough); !tag.empty())
      header += "model" + tag + "\n";
    if (model_.storage.external_data) header += "external\n";
    header += settings;
    std::string text = print_root(model_.graph, "", false);
    for (const Function& function : model_.functions) text += print_function(function);
    for (const Function& function : kernels) text += print_function(function);
    if (left_out_) {
      header += "# Doc strings and other annotations are left out; 'untwist convert' keeps them.\n";
    }
    return header + "\n" + text;
  }

 private:
  /// One graph being printed.
  struct Level {
    const Graph& graph;
    ValueNames names;
    Namer& namer;
    std::string indent;
    std::string text;
    /// Whether a value has been given its line, or needs none.
    std::vector<bool> shown = std::vector<bool>(names.size());

    void line(std::string_view content) { text.append(indent).append(content) += '\n'; }
  };

  static std::string extra(std::string_view fields) {
    return fields.empty() ? "" : fmt::format(" @extra({})", in_quotes(fields));
  }

  /// Fields that do not change what the model computes.
  std::string annotation(std::string_view fields) {
    left_out_ = left_out_ || (!with_annotations_ && !fields.empty());
    return with_annotations_ ? extra(fields) : "";
  }

  static std::string print_opsets(const std::vector<Opset>& opsets, std::string_view indent) {
    std::string text;
    for (const auto& [domain, version] : opsets) {
      if (version <= 0) continue;
      text +=
          fmt::format("{}opset {}{}\n", indent, domain.empty() ? "" : spell(domain) + " ", version);
    }
    return text;
  }

  std::string print_function(const Function& function) {
    std::string defaults;
    std::string others;
    for (const wire::Field& field : wire::Fields(function.passthrough)) {
      (field.number == onnx::FunctionProto::attribute_proto ? defaults : others) += field.encoded;
    }
    std::string text =
        fmt::format("\nfunction {}{}{}{} {{\n{}", print_op(function.domain, function.name),
                    print_op_tags(function.domain, function.name, function.overload),
                    extra(defaults), annotation(others), print_opsets(function.opsets, "  "));
    for (const std::string& name : function.attributes) text += "  attribute " + spell(name) + "\n";
    return text + print_root(function.graph, "  ", true) + "}\n";
  }

  std::string print_root(const Graph& graph, std::string indent, bool in_function) {
    Namer namer(graph);
    Level level{graph, namer.name_root(), namer, std::move(indent)};
    print_graph(level, !in_function);
    return std::move(level.text);
  }

  void print_graph(Level& level, bool has_declarations) {
    const Graph& graph = level.graph;
    const std::string tag = annotation(graph.passthrough);
    if (!graph.name.empty() || !tag.empty()) {
      level.line("graph" + (graph.name.empty() ? "" : " " + spell(graph.name)) + tag);
    }
    for (const ValueId id : graph.captures) level.shown[id] = true;
    for (const ValueId id : graph.inputs) {
      const GraphValue& value = graph.values[id];
      level.shown[id] = true;
      level.line(fmt::format("{}: {}{}{}", spell(level.names[id]), type_of(value, has_declarations),
                             value_annotation(value),
                             value.fallback ? " default " + tensor(*value.fallback, false) : ""));
    }
    for (const Node& node : graph.nodes) print_node(node, level);
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (!level.names[id].empty() && !is_inline(id, level)) show_constant(id, level);
    }
    for (const ValueId id : graph.outputs) show_constant(id, level);
    if (graph.outputs.empty()) level.line("output");
    for (const ValueId id : graph.outputs) {
      const GraphValue& value = graph.values[id];
      const std::string_view kept = onnx::kept_type(value);
      level.line("output " + spell(level.names[id]) +
                 (kept.empty() ? "" : ": " + print_type(kept) + value_annotation(value)));
    }
  }

  std::string type_of(const GraphValue& value, bool as_declared) const {
    const std::string_view kept = onnx::kept_type(value);
    const bool use_kept = !kept.empty() && (as_declared || value.type.dtype == DType::unknown);
    return use_kept ? print_type(kept) : print_type(value.type, model_.symbols);
  }

  std::string value_annotation(const GraphValue& value) {
    return annotation(wire::without(value.passthrough, onnx::ValueInfoProto::type));
  }

  /// A type that untwist does not know may keep its data among these fields.
  std::string tensor_annotation(const Tensor& tensor) {
    if (!tensor.origin || onnx::is_sparse(tensor)) return {};
    const Passthrough& fields = tensor.origin->passthrough;
    return bit_width(tensor.dtype) == 0 ? extra(fields) : annotation(fields);
  }

  std::string tensor(const Tensor& tensor, bool may_be_bare) {
    const std::string tag = tensor_annotation(tensor);
    return print_tensor(tensor, elsewhere_, may_be_bare && tag.empty()) + tag;
  }

  void show_constant(ValueId id, Level& level) {
    const GraphValue& value = level.graph.values[id];
    if (!value.constant || level.shown[id]) return;
    level.shown[id] = true;
    level.line(fmt::format("{}: {}{} = {}{}", spell(level.names[id]),
                           print_tensor_type(*value.constant), value_annotation(value),
                           print_content(*value.constant, elsewhere_),
                           tensor_annotation(*value.constant)));
  }

  static bool is_inline(ValueId id, const Level& level) {
    const GraphValue& value = level.graph.values[id];
    return value.constant && value.name.empty() && !level.shown[id] && value.constant->size() <= 8;
  }

  void print_node(const Node& node, Level& level) {
    std::string operands;
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && is_inline(id, level)) {
        join(operands, tensor(*level.graph.values[id].constant, true));
        continue;
      }
      if (id != kNoValue) show_constant(id, level);
      join(operands, id == kNoValue ? "_" : spell(level.names[id]));
    }
    for (const Attribute& attribute : node.attributes) {
      const auto* held = std::get_if<TensorPtr>(&attribute.value);
      join(operands, spell(attribute.name) + "=");
      operands += held ? tensor(**held, false) : print_attribute(node, attribute, elsewhere_);
      const std::string tag = annotation(attribute.passthrough);
      // The first tag after a tensor is the tensor's own.
      if (held && !tag.empty() && tensor_annotation(**held).empty() && !onnx::is_sparse(**held)) {
        operands += " @extra(\"\")";
      }
      operands += tag;
    }
    for (std::span<const Body> bodies = node.bodies; !bodies.empty();) {
      join(operands, print_bodies(take_attribute(bodies), level));
    }
    std::string results;
    for (const ValueId id : node.outputs) join(results, print_result(id, level));
    level.line(fmt::format("{} = {}({}){}{}{}{}", results.empty() ? "_" : results,
                           print_op(node.domain, node.op), operands,
                           print_op_tags(node.domain, node.op, node.overload),
                           node.name.empty() ? "" : " @name(" + in_quotes(node.name) + ")",
                           print_layout(model_, node), annotation(node.passthrough)));
  }

  std::string print_result(ValueId id, Level& level) {
    if (id == kNoValue) return "_";
    level.shown[id] = true;
    const GraphValue& value = level.graph.values[id];
    const std::string type = type_of(value, false);
    const std::string tag = value_annotation(value);
    return spell(level.names[id]) + (type == "?" && tag.empty() ? "" : ": " + type) + tag;
  }

  std::string print_bodies(std::span<const Body> bodies, Level& outer) {
    std::string text;
    for (const Body& body : bodies) {
      for (const ValueId id : body.captured) show_constant(id, outer);
      Level level{body.graph, outer.namer.name_body(body, outer.names), outer.namer,
                  outer.indent + "  "};
      print_graph(level, true);
      join(text, "{\n" + level.text + outer.indent + "}");
    }
    return fmt::format("{}={}{}", spell(bodies[0].attribute),
                       bodies[0].listed ? "[" + text + "]" : text,
                       annotation(bodies[0].passthrough));
  }

  const Model& model_;
  Elsewhere elsewhere_;
  bool with_annotations_;
  bool left_out_ = false;
};

/// Refers to weights in the files that they were read from.
class References {
 public:
  /// Looks at a tensor that would be printed.
  void note(const Tensor& tensor) {
    const Mapping* mapping = mapping_of(tensor);
    if (mapping == nullptr) return;
    const fs::path parent = absolute(*mapping).parent_path();
    if (bytes_ == 0) folder_ = parent;
    while (parent.lexically_relative(folder_).begin()->native() == "..")
      folder_ = folder_.parent_path();
    bytes_ += tensor.bytes.size();
  }

  /// A model with few weights is printed whole, so that the text stands alone.
  bool wanted() const { return bytes_ > 4096; }
  std::string setting() const {
    return wanted() ? "folder " + in_quotes(folder_.native()) + "\n" : "";
  }

  std::string refer(const Tensor& tensor) const {
    const Mapping* mapping = wanted() ? mapping_of(tensor) : nullptr;
    if (mapping == nullptr) return {};
    const std::string_view bytes = as_chars(tensor.bytes);
    return fmt::format("file({}, {}, \"{:016x}\")",
                       in_quotes(absolute(*mapping).lexically_relative(folder_).native()),
                       bytes.data() - mapping->view.data(), checksum({bytes, tensor.owner}));
  }

 private:
  static const Mapping* mapping_of(const Tensor& tensor) {
    return tensor.bytes.size() <= 64 ? nullptr : Mapping::of(tensor.owner, as_chars(tensor.bytes));
  }

  /// Links are followed in the folder, where ".." depends on them, but not in the file's own name.
  static fs::path absolute(const Mapping& mapping) {
    return fs::weakly_canonical(fs::absolute(folder_of(mapping.path))) /
           fs::path(mapping.path).filename();
  }

  fs::path folder_;
  std::uint64_t bytes_ = 0;
};

}  // namespace
}  // namespace text

std::string print_text_graph(const Model& model) {
  text::References references;
  const auto note = [&](const Tensor& tensor) {
    references.note(tensor);
    return "noted";
  };
  text::Printer(model, note, false).print("");
  const auto refer = [&](const Tensor& tensor) { return references.refer(tensor); };
  return text::Printer(model, refer, false).print(references.setting());
}

void stage_text_graph(const Model& model, const std::string& path, OutputFiles& files) {
  DataFile data(model, path, DataFile::Takes::all);
  const auto store = [&](const Tensor& tensor) -> std::string {
    if (!data.takes(tensor)) return {};
    const std::uint64_t offset = data.add(tensor);
    return fmt::format("file({}, {})", text::in_quotes(data.name()), offset);
  };
  const Rope content(text::Printer(model, store, true).print(""));
  data.stage(content, files);
}

}  // namespace untwist

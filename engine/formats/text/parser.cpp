// A recursive-descent parser for the text form. A name is defined before it is read, so the nodes
// come out in order.
#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/naming.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/onnx/type.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/text/attribute.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/formats/text/type.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist {
namespace text {
namespace {

using namespace onnx;

constexpr std::int64_t kDefaultOpset = 18;

/// The IR version that came with an opset, and at least the first that has functions.
std::int64_t ir_version_for(std::int64_t opset) {
  if (opset >= 23) return std::min<std::int64_t>(opset, 25) - 12;
  return opset >= 21 ? 10 : opset >= 19 ? 9 : 8;
}

/// The results that nothing reads.
std::vector<ValueId> unread_results(const Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.nodes) {
    graphs::for_each_read(node, [&](ValueId id) { read[id] = true; });
  }
  std::vector<ValueId> unread;
  for (const Node& node : graph.nodes) {
    std::ranges::copy_if(node.outputs, std::back_inserter(unread),
                         [&](ValueId id) { return id != kNoValue && !read[id]; });
  }
  return unread;
}

/// A name, with what is declared of it.
struct Declaration {
  Token name;
  /// The fields of a ValueInfoProto.
  std::string info;
  bool typed = false;
};

/// The main graph or a function: what its bodies share.
struct Root {
  std::vector<Opset>& opsets;
  bool& lists_types;
  Function* function = nullptr;
};

class Parser {
 public:
  Parser(const Source& source, const std::optional<std::string>& path)
      : tokens_(source), reading_(path), tensors_(tokens_, reading_) {}

  Model parse() {
    Model& model = reading_.model;
    model.ir_version = 0;
    Root root{model.opsets, model.storage.lists_types};
    root_ = &root;
    try {
      Scope scope(reading_, model.graph);
      statements(scope, false);
      keep_annotated(model.graph);
      place_ = last_function_;
      check_functions(model.functions);
    } catch (const Refusal& refusal) {
      tokens_.fail(place_, refusal.cause);
    } catch (const wire::Malformed&) {
      tokens_.fail(place_, "the encoded fields here are damaged");
    }
    if (model.graph.values.empty() && !has_header_) tokens_.fail({}, "there is no graph here");
    apply_defaults(model);
    return std::move(model);
  }

 private:
  /// A domain that is used with no `opset` line has version 0 until now.
  static void apply_defaults(Model& model) {
    if (model.opsets.empty()) model.opsets.push_back({"", 0});
    for (Opset& opset : model.opsets) {
      if (opset.version == 0) opset.version = opset.domain.empty() ? kDefaultOpset : 1;
    }
    for (Function& function : model.functions) {
      for (Opset& opset : function.opsets) {
        if (opset.version == 0) opset.version = opset_version(model.opsets, opset.domain);
      }
    }
    if (model.ir_version == 0) model.ir_version = ir_version_for(opset_version(model.opsets, ""));
    for (Function& function : model.functions) {
      function.lists_types = function.lists_types && model.ir_version >= 10;
    }
  }

  void statements(Scope& scope, bool braced) {
    bool has_outputs = false;
    while (!(braced && tokens_.accept("}"))) {
      if (tokens_.peek().kind == Token::Kind::end && !braced) break;
      if (tokens_.peek().kind == Token::Kind::end) tokens_.expected("'}'");
      if (tokens_.accept(";")) continue;
      has_outputs = statement(scope) || has_outputs;
      if (!at_statement_end()) tokens_.expected("the end of the line");
    }
    if (!has_outputs) scope.graph().outputs = unread_results(scope.graph());
  }

  bool at_statement_end() const {
    const Token& next = tokens_.peek();
    return next.starts_line || next.kind == Token::Kind::end || next.is(";") || next.is("}");
  }

  /// Returns whether it was an `output` statement.
  bool statement(Scope& scope) {
    const Token first = place_ = tokens_.peek();
    const Token& second = tokens_.second();
    if (!first.is_name()) tokens_.fail(first, "a line begins with a name or a keyword");
    if (first.kind == Token::Kind::string || second.is("=") || second.is(":") || second.is(",") ||
        (second.is("@") && !first.is("graph") && !first.is("model"))) {
      definition(scope);
    } else if (tokens_.accept("output")) {
      if (!at_statement_end()) comma_separated([&] { output(scope); });
      return true;
    } else if (tokens_.accept("input")) {
      comma_separated([&] { input(declaration(), scope); });
    } else if (tokens_.accept("graph")) {
      graph_tags(scope.graph());
    } else if (second.is("(")) {
      tokens_.fail(first, "the result of this op has no name", "write 'y = ...'");
    } else if (scope.is_body() || !(root_->function ? function_setting() : model_setting())) {
      const std::vector<std::string> keywords{"input",     "output", "opset",    "function",
                                              "attribute", "graph",  "model",    "metadata",
                                              "ir",        "folder", "external", "untwist"};
      if (std::ranges::count(keywords, first.text) == 0)
        tokens_.unknown(first, "keyword", keywords);
      tokens_.fail(first, quote(first.text) + " does not belong inside these braces");
    }
    return false;
  }

  template <class Item>
  void comma_separated(Item item) {
    do item();
    while (tokens_.accept(","));
  }

  bool model_setting() {
    Model& model = reading_.model;
    if (tokens_.accept("untwist")) {
      header();
    } else if (tokens_.accept("ir")) {
      model.ir_version = version();
    } else if (tokens_.accept("metadata")) {
      const std::string_view key = tokens_.string("a key");
      model.metadata.emplace_back(key, tokens_.string("a value"));
    } else if (tokens_.accept("model")) {
      model.passthrough +=
          tokens_.extra({ModelProto::ir_version, ModelProto::graph, ModelProto::opset_import,
                         ModelProto::metadata_props, ModelProto::functions});
    } else if (tokens_.accept("external")) {
      model.storage.external_data = true;
    } else if (tokens_.accept("folder")) {
      reading_.change_folder(tokens_.string("a folder"));
      tensors_.require_checksums();
    } else if (tokens_.accept("function")) {
      function();
    } else {
      return opset();
    }
    return true;
  }

  bool function_setting() {
    if (!tokens_.accept("attribute")) return opset();
    comma_separated([&] { root_->function->attributes.emplace_back(tokens_.name("a name").text); });
    return true;
  }

  void header() {
    tokens_.expect("graph");
    const Token at = tokens_.peek();
    if (const std::int64_t stated = version(); stated != kVersion) {
      tokens_.fail(at, fmt::format("this is version {} of the text form, and this untwist reads {}",
                                   stated, kVersion));
    }
    has_header_ = true;
  }

  std::int64_t version() {
    const Token at = tokens_.peek();
    const std::int64_t number = tokens_.integer("a version");
    if (number <= 0) tokens_.fail(at, "a version is 1 or more");
    return number;
  }

  bool opset() {
    if (!tokens_.accept("opset")) return false;
    const std::string_view domain = tokens_.peek().is_name() ? tokens_.take().text : "";
    import_opset(root_->opsets, domain).version = version();
    return true;
  }

  void graph_tags(Graph& graph) {
    if (tokens_.peek().is_name() && !at_statement_end()) graph.name = tokens_.take().text;
    graph.passthrough += tokens_.extra({GraphProto::node, GraphProto::name, GraphProto::initializer,
                                        GraphProto::sparse_initializer, GraphProto::input,
                                        GraphProto::output, GraphProto::value_info});
    annotated_tensors(graph);  // refuses damaged annotations
  }

  void function() {
    reading_.count_node();
    Node signature;
    const Token name = last_function_ = tokens_.name("the function's name");
    op_tags(name, signature,
            {FunctionProto::name, FunctionProto::input, FunctionProto::output,
             FunctionProto::attribute, FunctionProto::node, FunctionProto::opset_import,
             FunctionProto::domain, FunctionProto::value_info, FunctionProto::overload});
    Function function{signature.op, signature.domain, signature.overload};
    function.passthrough = std::move(signature.passthrough);
    for (const wire::Field& field : wire::Fields(function.passthrough)) {
      if (field.number == FunctionProto::attribute_proto) check_opaque_attribute(field.bytes());
    }
    tokens_.expect("{");
    Root root{function.opsets, function.lists_types, &function};
    Root* const outer = std::exchange(root_, &root);
    Scope scope(reading_, function.graph);
    statements(scope, true);
    root_ = outer;
    reading_.model.functions.push_back(std::move(function));
  }

  Declaration declaration() { return declared(tokens_.name("a name")); }

  Declaration declared(const Token& name) {
    Declaration result{name};
    result.typed = tokens_.accept(":");
    if (result.typed)
      wire::put_unless_empty(result.info, ValueInfoProto::type, parse_type(tokens_));
    result.info += tokens_.extra({ValueInfoProto::name, ValueInfoProto::type});
    return result;
  }

  ValueId define(const Token& name, GraphValue value, Scope& scope) {
    place_ = name;
    if (name.text.empty()) throw Refusal{"a name cannot be empty"};
    const ValueId id = scope.define(name.text);
    value.name = name.text;
    scope.graph().values[id] = std::move(value);
    return id;
  }

  GraphValue to_value(const Declaration& declaration, bool at_boundary) {
    place_ = declaration.name;
    GraphValue value;
    read_declaration(declaration.info, at_boundary, value, reading_);
    return value;
  }

  void input(const Declaration& declaration, Scope& scope) {
    const bool of_function = root_->function != nullptr && !scope.is_body();
    GraphValue value = to_value(declaration, !of_function);
    if (!of_function && !at_statement_end() && tokens_.accept("default")) {
      value.fallback = tensors_.tensor();
    }
    scope.graph().inputs.push_back(define(declaration.name, std::move(value), scope));
  }

  void output(Scope& scope) {
    const Token start = tokens_.peek();
    const ValueId id = operand(scope);
    if (id == kNoValue) tokens_.fail(start, "an output cannot be left out");
    Graph& graph = scope.graph();
    graph.outputs.push_back(id);
    const Declaration declaration = declared(start);
    if (!declaration.info.empty() && std::ranges::count(graph.inputs, id) == 0) {
      read_declaration(declaration.info, true, graph.values[id], reading_);
    }
  }

  void definition(Scope& scope) {
    std::vector<Declaration> results;
    comma_separated([&] { results.push_back(declaration()); });
    if (!tokens_.peek().is("=") && results.back().typed) {
      for (const Declaration& each : results) {
        if (!each.typed) tokens_.fail(each.name, "this input has no type");
        input(each, scope);
      }
      return;
    }
    tokens_.expect("=");
    const Token& next = tokens_.peek();
    const bool is_content = next.kind == Token::Kind::word && is_content_word(next.text);
    const bool is_string = next.kind == Token::Kind::string && !tokens_.second().is("(");
    if (is_content || is_string || tensors_.at_tensor()) return constant(results, scope);
    if (next.is_name() && !tokens_.second().is("(")) {
      tokens_.fail(next, "expected an op and its operands, or a constant",
                   fmt::format("to rename a value, write Identity({})", spell(next.text)));
    }
    Node node = call(scope);
    if (const TensorPtr tensor = constant_of(node); tensor && results.size() == 1) {
      return define_constant(results[0], tensor, scope);
    }
    for (const Declaration& result : results) {
      root_->lists_types = root_->lists_types || result.typed;
      node.outputs.push_back(
          result.name.is("_") ? kNoValue : define(result.name, to_value(result, false), scope));
    }
    scope.graph().nodes.push_back(std::move(node));
  }

  void constant(const std::vector<Declaration>& results, Scope& scope) {
    if (results.size() > 1) tokens_.fail(results[1].name, "a constant has one name");
    const Token start = tokens_.peek();
    const bool has_own_type = start.kind == Token::Kind::word && tensors_.at_tensor();
    if (results[0].typed && has_own_type) tokens_.fail(start, "this constant has two types");
    if (!results[0].typed && start.kind == Token::Kind::word && !has_own_type) {
      tokens_.fail(results[0].name, "this constant needs a type", "as in 'w: f32[2,3] = ...'");
    }
    const TensorType type = to_value(results[0], false).type;
    define_constant(results[0], results[0].typed ? tensors_.content(type) : tensors_.tensor(),
                    scope);
  }

  void define_constant(const Declaration& declaration, TensorPtr tensor, Scope& scope) {
    GraphValue value = to_value(declaration, false);
    make_constant(value, std::move(tensor));
    define(declaration.name, std::move(value), scope);
  }

  ValueId operand(Scope& scope) {
    Graph& graph = scope.graph();
    place_ = tokens_.peek();
    if (tokens_.accept("_")) return kNoValue;
    if (tensors_.at_tensor()) {
      reading_.count_value();
      return graph.add_constant(tensors_.tensor());
    }
    if (tokens_.peek().is_name() && tokens_.second().is("(")) {
      reading_.count_value();
      Node node = call(scope);
      if (TensorPtr tensor = constant_of(node)) return graph.add_constant(std::move(tensor));
      return graphs::append(graph, std::move(node));
    }
    const Token name = tokens_.name("an operand");
    const ValueId id = scope.find(name.text);
    if (id == kNoValue) tokens_.unknown(name, "value", scope.visible());
    return id;
  }

  Node call(Scope& scope) {
    reading_.count_node();
    const Token op = tokens_.name("an op");
    Node node{std::string(op.text)};
    const bool standard = op.text.find('.') == std::string_view::npos;
    if (standard && op.kind == Token::Kind::word) check_spelling(op);
    tokens_.expect("(");
    tokens_.list(")", [&] {
      if (!tokens_.second().is("=")) return node.inputs.push_back(operand(scope));
      const std::string name(tokens_.name("the name of an attribute").text);
      tokens_.take();
      attribute(name, op.kind == Token::Kind::word && standard, node, scope);
    });
    op_tags(op, node,
            {NodeProto::input, NodeProto::output, NodeProto::name, NodeProto::op_type,
             NodeProto::attribute, NodeProto::domain, NodeProto::overload});
    place_ = op;
    check_node(node);
    import_opset(root_->opsets, node.domain);
    import_opset(reading_.model.opsets, node.domain);
    return node;
  }

  /// An unknown op is fine, unless it is so near a standard one that it is likely a slip.
  void check_spelling(const Token& op) const {
    if (is_standard_op(op.text) || op.text.size() > 40) return;
    const std::string nearest = suggest(op.text, standard_op_names());
    if (nearest.empty()) return;
    tokens_.fail(op, "unknown op " + quote(op.text),
                 fmt::format("{} (if not, write {})", nearest, in_quotes(op.text)));
  }

  /// Sets the node's op from `word`, and reads the tags that follow it.
  void op_tags(const Token& word, Node& node, std::initializer_list<std::uint32_t> interpreted) {
    const std::size_t dot = word.text.rfind('.');
    node.op = word.text.substr(dot + 1);
    node.domain = plain_domain(word.text.substr(0, dot == std::string_view::npos ? 0 : dot));
    while (tokens_.accept("@")) {
      const Token tag = tokens_.name("a tag");
      if (tag.is("name")) {
        node.name = tokens_.string_argument("the node's name");
      } else if (tag.is("overload")) {
        node.overload = tokens_.string_argument("the overload");
      } else if (tag.is("domain")) {
        node.op = word.text;
        node.domain = plain_domain(tokens_.string_argument("the domain"));
      } else if (tag.is("extra")) {
        node.passthrough += tokens_.fields_argument(interpreted);
      } else {
        tokens_.unknown(tag, "tag",
                        std::vector<std::string>{"name", "overload", "domain", "extra"});
      }
    }
  }

  void attribute(const std::string& name, bool standard, Node& node, Scope& scope) {
    const std::size_t first_body = node.bodies.size();
    if (tokens_.peek().is("{")) {
      body(name, false, node, scope);
    } else if (tokens_.second().is("{") && tokens_.accept("[")) {
      tokens_.list("]", [&] { body(name, true, node, scope); });
    } else {
      AttributeValue value =
          parse_attribute(tokens_, tensors_, standard && is_float_attribute(node.op, name));
      node.attributes.push_back({name, std::move(value), parse_attribute_extra(tokens_)});
      return;
    }
    node.bodies[first_body].passthrough = parse_attribute_extra(tokens_);
  }

  void body(const std::string& attribute, bool listed, Node& node, Scope& outer) {
    place_ = tokens_.peek();
    tokens_.expect("{");
    reading_.count_node();
    Body& added = node.bodies.emplace_back();
    added.attribute = attribute;
    added.listed = listed;
    Scope scope(outer, added);
    statements(scope, true);
  }

  Tokens tokens_;
  Reading reading_;
  TensorParser tensors_;
  Root* root_ = nullptr;
  /// Where a Refusal is shown.
  Token place_;
  Token last_function_;
  bool has_header_ = false;
};

}  // namespace
}  // namespace text

Model parse_text_graph(const Source& source, const std::optional<std::string>& path) {
  return text::Parser(source, path).parse();
}

}  // namespace untwist

// Reads the first subgraph as a tensor graph.
//
// A quantised tensor is read as its stored integers. The scale and the zero point of a result are
// attributes of the node that computes it, so two results that differ in them are never merged.
// Per-channel parameters of weights are further operands of the op that reads them, so they follow
// a shuffle of its channels. An operator that does not fit this picture is a wall.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/formats/identify.hpp"
#include "engine/formats/reading.hpp"
#include "engine/formats/tflite/contents.hpp"
#include "engine/formats/tflite/forms.hpp"
#include "engine/formats/tflite/origins.hpp"
#include "engine/formats/tflite/tflite.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/inference/infer.hpp"

namespace untwist {
namespace tflite {
namespace {

/// Of the standard ops that stand for TRANSPOSE and the views.
constexpr std::int64_t kStandardOpset = 21;
/// The most elements that a list of axes, sizes or pads has.
constexpr std::int64_t kLongestList = 128;

/// The sizes of their results depend on the values that they read.
constexpr std::array<std::string_view, 12> kSizedByData{"BROADCAST_ARGS",
                                                        "FILL",
                                                        "NON_MAX_SUPPRESSION_V4",
                                                        "NON_MAX_SUPPRESSION_V5",
                                                        "ONE_HOT",
                                                        "RANGE",
                                                        "SCATTER_ND",
                                                        "SEGMENT_SUM",
                                                        "SPARSE_TO_DENSE",
                                                        "TOPK_V2",
                                                        "UNIQUE",
                                                        "WHERE"};

bool is_view_form(Form form) {
  return form == Form::transpose || form == Form::reshape || form == Form::squeeze ||
         form == Form::expand_dims;
}

class GraphReader {
 public:
  GraphReader(const File& file, Reading& reading)
      : file_(file.model),
        stored_(main_subgraph(file.model)),
        tensors_(stored_.tables(slots::SubGraph::tensors)),
        reading_(reading),
        graph_(reading.model.graph),
        is_frozen_(!why_frozen(file).empty()),
        facts_(tensors_.size()) {}

  void read() {
    Model& model = reading_.model;
    model.opsets = {{"", kStandardOpset}, {std::string(kDomain), 1}};
    graph_.name = stored_.bytes(slots::SubGraph::name);
    for (const Table& entry : file_.tables(slots::Model::metadata)) {
      if (!entry.bytes(slots::Metadata::name).starts_with(kOwnMetadata)) continue;
      model.metadata.emplace_back(entry.bytes(slots::Metadata::name),
                                  buffer_data(file_, entry.number(slots::Metadata::buffer)).view);
    }
    const auto operators = stored_.tables(slots::SubGraph::operators);
    for (const Table& op : operators) {
      for (const std::int64_t input : op.ints(slots::Operator::inputs)) {
        if (input >= 0) ++facts_[input].readers;
      }
    }
    for (const std::int64_t input : stored_.ints(slots::SubGraph::inputs)) {
      graph_.inputs.push_back(define(input));
      graph_.values[graph_.inputs.back()].type.shape = declared_shape(input, true);
    }
    for (std::int64_t k = 0; k < std::ssize(operators); ++k) read_operator(operators[k], k);
    for (const std::int64_t output : stored_.ints(slots::SubGraph::outputs)) {
      graph_.outputs.push_back(value_of(output));
    }
  }

 private:
  struct Facts {
    ValueId value = kNoValue;
    std::size_t readers = 0;
    /// A constant, or a view or a permute of one.
    bool is_stored = false;
    /// The result of DEQUANTIZE on one of those.
    bool is_dequantised = false;
  };

  // Tensors.

  DType dtype(std::int64_t tensor) const {
    return dtype_of(tensors_[tensor].number(slots::Tensor::type));
  }
  Quantization quantization(std::int64_t tensor) const { return quantization_of(tensors_[tensor]); }
  const TensorType& type(std::int64_t tensor) const {
    return graph_.values[facts_[tensor].value].type;
  }

  /// Its sizes, with -1 for one that is set at run time.
  Ints signature(std::int64_t tensor) const {
    Ints sizes = tensors_[tensor].ints(slots::Tensor::shape);
    const Ints marks = tensors_[tensor].ints(slots::Tensor::shape_signature);
    for (std::size_t k = 0; k < std::min(sizes.size(), marks.size()); ++k) {
      if (marks[k] < 0) sizes[k] = -1;
    }
    return sizes;
  }

  /// A tensor of unknown rank has no sizes, like a scalar, and only newer files tell them apart.
  std::optional<Shape> declared_shape(std::int64_t tensor, bool is_input = false) {
    const Ints sizes = signature(tensor);
    if (sizes.empty() && !is_input && tensors_[tensor].number(slots::Tensor::has_rank) == 0)
      return {};
    Shape shape;
    for (const std::int64_t size : sizes) {
      const std::optional<Dim> dim = size < 0 ? reading_.symbol("") : Dim(size);
      if (!dim) return {};
      shape.push_back(*dim);
    }
    return shape;
  }

  ValueId define(std::int64_t tensor) {
    reading_.count_value();
    return facts_[tensor].value =
               graph_.add_value({.name = std::string(tensors_[tensor].bytes(slots::Tensor::name)),
                                 .type = {dtype(tensor)},
                                 .passthrough = origin_mark(tensor)});
  }

  /// Null unless the tensor is plain, dense data.
  TensorPtr stored_data(std::int64_t tensor) const {
    const Table& stored = tensors_[tensor];
    const SharedBytes data = buffer_data(file_, stored.number(slots::Tensor::buffer));
    Ints sizes = stored.ints(slots::Tensor::shape);
    if (stored.has(slots::Tensor::sparsity) || stored.number(slots::Tensor::is_variable) != 0 ||
        stored.number(slots::Tensor::external_buffer) != 0 || bit_width(dtype(tensor)) == 0 ||
        std::ranges::count(sizes, -1) > 0) {
      return nullptr;
    }
    const std::uint64_t needed = byte_count(dtype(tensor), checked_count(dtype(tensor), sizes));
    // Compressed weights are shorter, and their file is frozen.
    if (!data.view.empty() && data.view.size() < needed && !is_frozen_) {
      throw Refusal{fmt::format("tensor {} {}: it needs {} bytes, and its buffer has {}", tensor,
                                quote(stored.bytes(slots::Tensor::name)), needed,
                                data.view.size())};
    }
    if (data.view.size() != needed) return nullptr;
    return std::make_shared<const Tensor>(
        Tensor{dtype(tensor), std::move(sizes), as_bytes(data.view), data.owner});
  }

  ValueId value_of(std::int64_t tensor) {
    if (tensor < 0) return kNoValue;
    if (facts_[tensor].value != kNoValue) return facts_[tensor].value;
    const ValueId id = define(tensor);
    if (TensorPtr data = stored_data(tensor)) {
      facts_[tensor].is_stored = true;
      GraphValue& value = graph_.values[id];
      if ((data->dtype == DType::i32 || data->dtype == DType::i64) &&
          data->size() <= kLongestList) {
        const Ints numbers = to_ints(*data);
        value.elements.emplace(numbers.begin(), numbers.end());
      }
      make_constant(value, std::move(data));
    } else {
      graph_.values[id].type.shape = declared_shape(tensor);
      append({.op = std::string(kStoredTensor),
              .domain = std::string(kOpaqueDomain),
              .outputs = {id}});
    }
    return id;
  }

  // Operators.

  void append(Node node) {
    reading_.count_node();
    Opset& opset = import_opset(reading_.model.opsets, node.domain);
    opset.version = std::max<std::int64_t>(opset.version, 1);
    graph_.nodes.push_back(std::move(node));
  }

  void read_operator(const Table& op, std::int64_t index) {
    inputs_ = op.ints(slots::Operator::inputs);
    outputs_ = op.ints(slots::Operator::outputs);
    Node node{.op = builtin_name(code_of(file_, op)),
              .domain = std::string(kDomain),
              .passthrough = origin_mark(index)};
    for (const std::int64_t input : inputs_) node.inputs.push_back(value_of(input));
    for (const std::int64_t output : outputs_)
      node.outputs.push_back(output < 0 ? kNoValue : define(output));
    const Builtin* builtin = find_builtin(node.op);
    doubts_sizes_ = std::ranges::count(kSizedByData, node.op) > 0;
    is_stale_ = false;
    if (builtin == nullptr || !understand(*builtin, op, node))
      keep(op, index, std::move(node), builtin);
  }

  /// Adds the operator as a wall.
  void keep(const Table& op, std::int64_t index, Node node, const Builtin* builtin) {
    node.set(kOperatorAttribute, index);
    if (node.op == "CUSTOM") {
      node.domain = kCustomDomain;
      node.op = file_.tables(slots::Model::operator_codes)[op.number(slots::Operator::opcode_index)]
                    .bytes(slots::OperatorCode::custom_code);
      if (node.op.empty()) node.op = "CUSTOM";
    } else if (node.op == "TRANSPOSE" && node.input(0) != kNoValue && node.inputs.size() == 2 &&
               node.inputs[1] != kNoValue && graph_.values[node.inputs[1]].constant &&
               node.outputs.size() == 1) {
      // It still counts as a transpose. An attribute that cannot be read keeps the rules away.
      node = {.op = "Transpose",
              .inputs = {node.inputs[0]},
              .outputs = node.outputs,
              .attributes = {{std::string(kOperatorAttribute), OpaqueAttribute{node.passthrough}}},
              .passthrough = node.passthrough};
    } else if (builtin != nullptr) {
      node.domain = kOpaqueDomain;
    }
    // A runtime works shapes out afresh, so where they may vary, a file's are only examples. They
    // are believed there only if a signature says which sizes are fixed.
    doubts_sizes_ |= std::ranges::any_of(inputs_, [&](std::int64_t input) {
      return input >= 0 && dtype(input) != DType::unknown &&
             !(type(input).shape && is_static(*type(input).shape));
    });
    for (const std::int64_t output : outputs_) {
      if (output < 0) continue;
      const bool is_signed = !tensors_[output].bytes(slots::Tensor::shape_signature).empty();
      const bool believed = !is_stale_ && (is_signed || !doubts_sizes_);
      graph_.values[facts_[output].value].type = {dtype(output),
                                                  believed ? declared_shape(output) : std::nullopt};
    }
    append(std::move(node));
  }

  /// Whether a permute of the tensor is no more than a permute of its stored numbers.
  bool is_plain(std::int64_t tensor) const {
    const Table& stored = tensors_[tensor];
    const Quantization parameters = quantization(tensor);
    const bool is_weights = facts_[tensor].is_stored;
    return stored.number(slots::Tensor::is_variable) == 0 && !stored.has(slots::Tensor::sparsity) &&
           stored.number(slots::Tensor::external_buffer) == 0 && !parameters.is_special &&
           (is_weights || !parameters.is_per_axis()) &&
           bit_width(dtype(tensor)) >= (is_weights ? 1 : 8);
  }

  bool has_plain_tensors(const Builtin& builtin) {
    const bool needs_one =
        builtin.name != "SPLIT" && builtin.name != "SPLIT_V" && builtin.name != "UNPACK";
    if (outputs_.empty() || (needs_one && outputs_.size() > 1) || inputs_.empty()) return false;
    for (std::size_t k = 0; k < inputs_.size(); ++k) {
      if (inputs_[k] < 0 && k + 1 == inputs_.size() && builtin.operands.ends_with('?')) continue;
      if (inputs_[k] < 0 || !is_plain(inputs_[k]) || !type(inputs_[k]).shape) return false;
    }
    if (std::ranges::count(outputs_, -1) > 0) return false;
    // A view of weights is folded, and its reader knows what the numbers mean. Any other view must
    // keep the parameters, since the optimiser may move it, or drop it.
    const bool folds = is_view_form(builtin.form) && facts_[inputs_[0]].is_stored;
    if ((is_view_form(builtin.form) || builtin.form == Form::blocks) && !folds &&
        quantization(inputs_[0]) != quantization(outputs_[0]))
      return false;
    facts_[outputs_[0]].is_stored = folds;
    const bool plain = std::ranges::all_of(outputs_, [&](std::int64_t output) {
      return is_plain(output) && quantization(output) == quantization(outputs_[0]);
    });
    facts_[outputs_[0]].is_stored = false;
    return plain;
  }

  /// Gives `node` its data operands, and an attribute for each list. False if a list is not known.
  bool read_operands(const std::vector<Operand>& operands, Node& node) {
    const std::vector<ValueId> given = std::exchange(node.inputs, {});
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const auto [place, name] = operands[k];
      if (place >= 0) {
        node.inputs.resize(std::max<std::size_t>(node.inputs.size(), place + 1), kNoValue);
        node.inputs[place] = given[k];
        continue;
      }
      const auto& elements = graph_.values[given[k]].elements;
      if (!elements || !is_static(*elements) || (name == "axis" && elements->size() != 1))
        return false;
      const Ints numbers = static_sizes(*elements);
      if (std::ranges::any_of(numbers,
                              [](std::int64_t n) { return n != static_cast<std::int32_t>(n); }))
        return false;
      node.set(name, name == "axis" ? AttributeValue(numbers[0]) : AttributeValue(numbers));
    }
    return true;
  }

  /// Adds the scales of per-channel weights, and their zero points if those differ, as operands.
  bool add_channel_parameters(const Builtin& builtin, const std::vector<Operand>& operands,
                              Node& node) {
    const std::int64_t channels = channel_axis(builtin.form, node, graph_);
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const int place = operands[k].input;
      if (place < 0 || inputs_[k] < 0) continue;
      // If two ops wanted these in two orders, one would get a permute on each run, and XNNPACK
      // takes only weights that are fixed.
      const Facts& facts = facts_[inputs_[k]];
      if (channels >= 0 && place > 0 && facts.is_dequantised && facts.readers > 1) return false;
      const Quantization given = quantization(inputs_[k]);
      if (!given.is_per_axis() || is_view_form(builtin.form)) continue;
      const bool dequantises = builtin.name == "DEQUANTIZE";
      const std::int64_t axis = place == 2 ? 0 : given.axis;
      const Shape& shape = *type(inputs_[k]).shape;
      const std::int64_t count = std::ssize(given.scales);
      const bool is_uniform = std::ranges::adjacent_find(given.zero_points, std::not_equal_to{}) ==
                              given.zero_points.end();
      if (!(dequantises || (channels >= 0 && (place == 2 || (place == 1 && axis == channels)))) ||
          axis < 0 || axis >= std::ssize(shape) || shape[axis] != count ||
          (!is_uniform && std::ssize(given.zero_points) != count)) {
        return false;
      }
      if (dequantises) node.set("axis", axis);
      node.inputs.resize(parameter_place(builtin, place), kNoValue);
      const auto bytes = std::as_bytes(std::span(given.scales));
      node.inputs.push_back(graph_.add_constant(
          make_tensor(DType::f32, {count}, std::vector(bytes.begin(), bytes.end()))));
      if (!is_uniform) node.inputs.push_back(graph_.add_constant(make_ints(given.zero_points)));
    }
    return true;
  }

  /// Sets the types of a node's results. False if that shows that it cannot run.
  bool infer(const Node& node) {
    Graph alone;
    Node copy = node;
    for (ValueId& id : copy.inputs) {
      if (id == kNoValue) continue;
      const GraphValue& value = graph_.values[id];
      id = alone.add_value({{}, value.type, value.constant});
      if (!value.constant) alone.inputs.push_back(id);
    }
    for (ValueId& id : copy.outputs) id = alone.add_value({});
    alone.nodes.push_back(std::move(copy));
    try {
      infer_types(alone, reading_.model.opsets, reading_.model.symbols, table_);
    } catch (const InputError&) {
      return false;
    }
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      TensorType& found = alone.values[alone.nodes[0].outputs[k]].type;
      if (node.op == "SHAPE")
        found = {dtype(outputs_[0]), Shape{std::ssize(*type(inputs_[0]).shape)}};
      if (!found.shape || std::ranges::count(*found.shape, Dim(0)) > 0) return false;
      graph_.values[node.outputs[k]].type = std::move(found);
    }
    return true;
  }

  bool is_as_declared(std::int64_t tensor) const {
    const auto fits = [](const Dim& found, std::int64_t said) {
      return said < 0 || !found.is_static() || found == said;
    };
    const Ints sizes = signature(tensor);
    return type(tensor).dtype == dtype(tensor) &&
           (sizes.empty() || std::ranges::equal(*type(tensor).shape, sizes, fits));
  }

  /// Adds the operator as an op that has a row, if the row is true of it.
  bool understand(const Builtin& builtin, const Table& op, Node node) {
    const auto operands = operands_of(builtin, inputs_.size());
    const bool has_more =
        !op.bytes(slots::Operator::intermediates).empty() ||
        op.has(slots::Operator::builtin_options_2) ||
        op.bytes(slots::Operator::mutating_variable_inputs).find_first_not_of('\0') !=
            std::string::npos;
    if (!operands) return false;
    for (std::size_t k = 0; k < inputs_.size(); ++k) {
      const bool is_list = (*operands)[k].input < 0 || (builtin.form == Form::reshape && k == 1);
      doubts_sizes_ |= is_list && inputs_[k] >= 0 && !facts_[inputs_[k]].is_stored;
    }
    if (is_frozen_ || has_more || !has_plain_tensors(builtin) || !read_options(builtin, op, node) ||
        !read_operands(*operands, node)) {
      return false;
    }
    if (const Quantization result = quantization(outputs_[0]); !result.scales.empty()) {
      node.set("scale", result.scales[0]);
      node.set("zero_point", result.zero_points.empty() ? 0 : result.zero_points[0]);
    }
    const Passthrough origin = node.passthrough;
    std::optional<Expansion> made = from_file_form(builtin.form, std::move(node), graph_);
    doubts_sizes_ |=
        builtin.form == Form::strided_slice;  // LiteRT may cut otherwise than was meant.
    if (!made) return false;
    std::vector<Node> nodes = std::move(made->before);
    const std::size_t main = nodes.size();
    nodes.push_back(std::move(made->node));
    std::ranges::move(made->after, std::back_inserter(nodes));
    if (!std::ranges::all_of(nodes, [&](const Node& each) { return infer(each); })) return false;
    // Either the file's shapes are out of date, or this op is not what its row says.
    is_stale_ =
        !std::ranges::all_of(outputs_, [&](std::int64_t output) { return is_as_declared(output); });
    if (is_stale_ || !add_channel_parameters(builtin, *operands, nodes[main])) return false;

    Facts& result = facts_[outputs_[0]];
    result.is_stored = is_view_form(builtin.form) && facts_[inputs_[0]].is_stored;
    result.is_dequantised = builtin.name == "DEQUANTIZE" && facts_[inputs_[0]].is_stored;
    for (Node& each : nodes) {
      each.passthrough = origin;
      graph_.values[each.outputs[0]].elements = follow_sizes(each, graph_);
      append(std::move(each));
    }
    return true;
  }

  const Table& file_;
  const Table& stored_;
  const std::span<const Table> tensors_;
  Reading& reading_;
  Graph& graph_;
  const bool is_frozen_;
  const OpTable table_ = OpTable::standard();
  /// By tensor.
  std::vector<Facts> facts_;

  /// Of the operator that is being read: its tensors, whether the sizes of its results may vary,
  /// and whether the file's are known to be wrong.
  Ints inputs_, outputs_;
  bool doubts_sizes_ = false;
  bool is_stale_ = false;
};

}  // namespace
}  // namespace tflite

bool is_tflite(std::string_view bytes, std::string_view name) {
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3") return true;
  const bool is_other = bytes.starts_with('\x08') || bytes.starts_with("untwist graph");
  return name.ends_with(".tflite") && !is_other;
}

Model parse_tflite(const SharedBytes& bytes, const std::string& name,
                   const std::optional<std::string>& path) {
  try {
    const tflite::File file = tflite::parse_file(bytes);
    tflite::check_contents(file);
    Reading reading(path);
    tflite::GraphReader(file, reading).read();
    Model& model = reading.model;
    model.storage.original = std::make_shared<const Tensor>(
        Tensor{DType::u8, {std::ssize(bytes.view)}, as_bytes(bytes.view), bytes.owner});
    tflite::seal(model);
    return std::move(model);
  } catch (const Refusal& refusal) {
    const std::string_view other = is_tflite(bytes.view, "") ? "" : identify_format(bytes.view);
    throw InputError(
        name + ": " +
        (other.empty() ? refusal.cause : fmt::format("this is {}, not a TFLite model", other)));
  }
}

}  // namespace untwist

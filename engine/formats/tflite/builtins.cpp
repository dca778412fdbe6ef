#include "engine/formats/tflite/builtins.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "engine/support/source.hpp"

namespace untwist::tflite {
namespace {

constexpr std::string_view kFused = "fused_activation_function";
constexpr std::string_view kSumFields = "fused_activation_function pot_scale_int16";
constexpr std::string_view kPoolFields =
    "padding stride_w stride_h filter_width filter_height fused_activation_function";
constexpr std::string_view kNarrow = "i8=2";
constexpr std::string_view kNarrowAndWide = "i8=2 i16=3";

// clang-format off
constexpr auto kBuiltins = std::to_array<Builtin>({
    // Elementwise, with one operand.
    {"ABS", Form::plain, "0", 78, "", "i8=2 u8=2 i16=3"},
    {"CEIL", Form::plain, "0"},
    {"COS", Form::plain, "0", 84},
    {"ELU", Form::plain, "0"},
    {"EXP", Form::plain, "0", 33, "", "i8=2 i16=2"},
    {"FLOOR", Form::plain, "0"},
    {"GELU", Form::plain, "0", 116, "approximate", "i8=2 u8=2"},
    {"HARD_SWISH", Form::plain, "0", 91},
    {"LEAKY_RELU", Form::plain, "0", 75, "alpha:f", "i16=2"},
    {"LOG", Form::plain, "0", 0, "", "i8=2 i16=2"},
    {"LOGICAL_NOT", Form::plain, "0", 63},
    {"LOGISTIC", Form::plain, "0", 0, "", kNarrowAndWide},
    {"NEG", Form::plain, "0", 42},
    {"RELU", Form::plain, "0", 0, "", "i8=2 u8=2 i16=3"},
    {"RELU6", Form::plain, "0", 0, "", kNarrowAndWide},
    {"RELU_0_TO_1", Form::plain, "0"},
    {"RELU_N1_TO_1", Form::plain, "0"},
    {"ROUND", Form::plain, "0"},
    {"RSQRT", Form::plain, "0", 0, "", kNarrowAndWide},
    {"SIGN", Form::plain, "0", 123},
    {"SIN", Form::plain, "0"},
    {"SQRT", Form::plain, "0", 0, "", "i8=2 i16=2"},
    {"SQUARE", Form::plain, "0", 66},
    {"TANH", Form::plain, "0", 0, "", kNarrowAndWide},
    {"CAST", Form::converts, "0", 37, "in_data_type out_data_type"},
    {"DEQUANTIZE", Form::converts, "0", 38, "", "i8=2 i16=3 f16=3"},
    {"QUANTIZE", Form::converts, "0", 89},
    // Elementwise, with several.
    {"ADD", Form::plain, "0 1", 11, kSumFields, kNarrow},
    {"ADD_N", Form::plain, "*", 82},
    {"ATAN2", Form::select, "0 1", 122},
    {"DIV", Form::plain, "0 1", 29, kFused, "rank5=2@2.3.0"},
    {"EQUAL", Form::plain, "0 1", 53, "", kNarrow},
    {"FLOOR_DIV", Form::plain, "0 1", 65},
    {"FLOOR_MOD", Form::plain, "0 1", 72},
    {"GREATER", Form::plain, "0 1", 44, "", kNarrow},
    {"GREATER_EQUAL", Form::plain, "0 1", 45, "", kNarrow},
    {"LESS", Form::plain, "0 1", 41, "", kNarrow},
    {"LESS_EQUAL", Form::plain, "0 1", 46, "", kNarrow},
    {"LOGICAL_AND", Form::plain, "0 1", 62},
    {"LOGICAL_OR", Form::plain, "0 1", 60},
    {"MAXIMUM", Form::plain, "0 1", 39, "", "i8=2 i16=4 rank5=3@2.3.0"},
    {"MINIMUM", Form::plain, "0 1", 39, "", "i8=2 i16=4 rank5=3@2.3.0"},
    {"MUL", Form::plain, "0 1", 21, kFused, "i8=2 i16=4"},
    {"NOT_EQUAL", Form::plain, "0 1", 54, "", kNarrow},
    {"POW", Form::plain, "0 1", 56},
    {"PRELU", Form::plain, "0 1"},
    {"SELECT", Form::select, "0 1 2", 47},
    {"SELECT_V2", Form::plain, "0 1 2", 98},
    {"SQUARED_DIFFERENCE", Form::plain, "0 1", 76, "", kNarrow},
    {"SUB", Form::plain, "0 1", 28, kSumFields, "i8=2 rank5=3@2.3.0"},
    // Orders and views.
    {"DEPTH_TO_SPACE", Form::blocks, "0", 94, "blocksize"},
    {"SPACE_TO_DEPTH", Form::blocks, "0", 19, "blocksize", kNarrow},
    {"EXPAND_DIMS", Form::expand_dims, "0 axis", 52},
    {"RESHAPE", Form::reshape, "0 1?", 17, "new_shape"},
    {"SHAPE", Form::shape, "0", 55, "out_type"},
    {"SQUEEZE", Form::squeeze, "0", 30, "squeeze_dims"},
    {"TRANSPOSE", Form::transpose, "0 perm", 26, "",
     "i8=2@1.14.0 bool=3@1.15.0 rank5=4@2.3.0 i16=5@2.4.0 rank6=6@2.12.0"},
    // Along some axes.
    {"BROADCAST_TO", Form::broadcast, "0 shape", 104, "", "rank0=2 i8=3 i16=3"},
    {"CONCATENATION", Form::plain, "*", 10, "axis fused_activation_function", kNarrowAndWide},
    {"CUMSUM", Form::plain, "0 axis", 102, "exclusive reverse"},
    {"GATHER", Form::gather, "0 1", 23, "axis batch_dims", "i8=2 bool=3 i16=4"},
    {"L2_NORMALIZATION", Form::plain, "0", 12, kFused, kNarrow},
    {"LOG_SOFTMAX", Form::plain, "0", 36, "", kNarrow},
    {"MIRROR_PAD", Form::pad, "0 pads", 77, "mode", kNarrowAndWide},
    {"PACK", Form::pack, "*", 59, "values_count axis", kNarrowAndWide},
    {"PAD", Form::pad, "0 pads", 22, "", "i8=2 i16=3 rank5=4@2.6.0"},
    {"PADV2", Form::pad, "0 pads 1", 43, "", "i8=2 i16=3 rank5=4@2.6.0"},
    {"REVERSE_V2", Form::reverse, "0 axes", 81, "", "bool=2 i8=3"},
    {"SLICE", Form::slice, "0 begin size", 48, "", "i8=2 i16=4 rank5=5@2.5.0"},
    {"SOFTMAX", Form::plain, "0", 9, "beta:f", kNarrowAndWide},
    {"SPLIT", Form::plain, "axis 0", 35, "num_splits", "i8=2 i32=3 i16=4"},
    {"SPLIT_V", Form::split_sizes, "0 split axis", 79, "num_splits", kNarrow},
    {"STRIDED_SLICE", Form::strided_slice, "0 begin end strides", 32,
     "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset",
     "i8=2 bool=3 rank5=4@2.2.0"},
    {"TILE", Form::plain, "0 repeats", 51},
    {"UNPACK", Form::drops_axis, "0", 64, "num axis", "i8=2 u8=2 bool=3 i16=4"},
    // Reductions.
    {"ARG_MAX", Form::drops_axis, "0 axis", 40, "output_type", kNarrow},
    {"ARG_MIN", Form::drops_axis, "0 axis", 57, "output_type", kNarrow},
    {"MEAN", Form::reduce, "0 axes", 27, "keepdims", kNarrowAndWide},
    {"REDUCE_ALL", Form::reduce, "0 axes", 27, "keepdims"},
    {"REDUCE_ANY", Form::reduce, "0 axes", 27, "keepdims"},
    {"REDUCE_MAX", Form::reduce, "0 axes", 27, "keepdims", kNarrowAndWide},
    {"REDUCE_MIN", Form::reduce, "0 axes", 27, "keepdims", kNarrowAndWide},
    {"REDUCE_PROD", Form::reduce, "0 axes", 27, "keepdims"},
    {"SUM", Form::reduce, "0 axes", 27, "keepdims", kNarrow},
    // Products, and ops whose channels come last.
    {"AVERAGE_POOL_2D", Form::pool, "0", 5, kPoolFields, kNarrowAndWide},
    {"BATCH_MATMUL", Form::matmul, "0 1", 101, "adj_x adj_y asymmetric_quantize_inputs", kNarrowAndWide},
    {"CONV_2D", Form::conv, "0 1 2?", 1,
     "padding stride_w stride_h fused_activation_function dilation_w_factor dilation_h_factor "
     "quantized_bias_type", "i8=3"},
    {"CONV_3D", Form::conv_3d, "0 1 2?", 106,
     "padding stride_d stride_w stride_h fused_activation_function dilation_d_factor "
     "dilation_w_factor dilation_h_factor"},
    {"DEPTHWISE_CONV_2D", Form::depthwise, "0 1 2?", 2,
     "padding stride_w stride_h depth_multiplier fused_activation_function dilation_w_factor "
     "dilation_h_factor", "i8=3"},
    {"FULLY_CONNECTED", Form::dense, "0 1 2?", 8,
     "fused_activation_function weights_format keep_num_dims asymmetric_quantize_inputs "
     "quantized_bias_type", "i8=4 rank3=5@2.0.0"},
    {"L2_POOL_2D", Form::pool, "0", 5, kPoolFields},
    {"MAX_POOL_2D", Form::pool, "0", 5, kPoolFields, kNarrowAndWide},
    {"RESIZE_BILINEAR", Form::resize, "0 output_shape", 15,
     "new_height new_width align_corners half_pixel_centers", kNarrow},
    {"RESIZE_NEAREST_NEIGHBOR", Form::resize, "0 output_shape", 74, "align_corners half_pixel_centers", kNarrow},
    {"TRANSPOSE_CONV", Form::conv_transpose, "output_shape 1 0 2?", 49,
     "padding stride_w stride_h fused_activation_function quantized_bias_type", kNarrow},
});
// clang-format on

std::int64_t leading_number(std::string_view text) {
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  if (name == kSteppedSlice) name = "STRIDED_SLICE";
  const auto* const found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found == kBuiltins.end() ? nullptr : found;
}

Version version_for(const Builtin& builtin, DType dtype, std::size_t rank) {
  Version needed;
  for (std::string_view rules = builtin.versions; !rules.empty();) {
    std::string_view rule = take_until(rules, ' ');
    const std::string_view when = take_until(rule, '=');
    const std::int64_t number = leading_number(take_until(rule, '@'));
    const bool holds = when.starts_with("rank")
                           ? leading_number(when.substr(4)) <= static_cast<std::int64_t>(rank)
                           : when == dtype_name(dtype);
    if (holds && number > needed.number) needed = {number, rule};
  }
  return needed;
}

bool read_options(const Builtin& builtin, const Table& op, Node& node) {
  const Table* options = op.table(slots::Operator::builtin_options);
  if (options == nullptr) return true;
  if (options->newer_at != 0) return false;
  // Some writers give an op the empty options of another.
  if (op.number(slots::Operator::builtin_options_type) != builtin.options) {
    return builtin.fields.empty() && options->fields.empty();
  }
  int slot = 0;
  for (std::string_view names = builtin.fields; !names.empty(); ++slot) {
    std::string_view kind = take_until(names, ' ');
    const std::string_view name = take_until(kind, ':');
    if (!options->has(slot)) continue;
    if (options->schema->fields[slot] == 'I') {
      node.set(name, options->ints(slot));
    } else if (kind == "f") {
      node.set(name, std::bit_cast<float>(static_cast<std::int32_t>(options->number(slot))));
    } else {
      node.set(name, options->number(slot));
    }
  }
  // An absent table stands for zeros, and an absent field for its default, which here is not 0.
  if (builtin.fields == kSumFields) node.set("pot_scale_int16", node.int_or("pot_scale_int16", 1));
  return std::ranges::none_of(options->fields, [&](const Table::Field& field) {
    return field.slot >= slot && !field.bytes.view.empty();
  });
}

void write_options(const Builtin& builtin, const Node& node, Table& op) {
  op.erase(slots::Operator::builtin_options_type);
  op.erase(slots::Operator::builtin_options);
  if (builtin.options == 0) return;
  op.set(slots::Operator::builtin_options_type, builtin.options);
  Table& options = op.add(slots::Operator::builtin_options);
  int slot = 0;
  for (std::string_view names = builtin.fields; !names.empty(); ++slot) {
    std::string_view word = take_until(names, ' ');
    const AttributeValue* value = node.find(take_until(word, ':'));
    if (const auto* number = std::get_if<std::int64_t>(value)) options.set(slot, *number);
    if (const auto* real = std::get_if<float>(value))
      options.set(slot, std::bit_cast<std::int32_t>(*real));
    if (const auto* list = std::get_if<Ints>(value)) options.set_ints(slot, *list);
  }
  if (builtin.fields == kSumFields) options.set(1, node.int_or("pot_scale_int16", 0));
}

std::optional<std::vector<Operand>> operands_of(const Builtin& builtin, std::size_t count) {
  std::vector<Operand> operands;
  for (std::string_view words = builtin.operands; !words.empty();) {
    const std::string_view word = take_until(words, ' ');
    if (word == "*") {
      do operands.push_back({static_cast<int>(operands.size())});
      while (operands.size() < count);
    } else if (!word.ends_with('?') || operands.size() < count) {
      operands.push_back({static_cast<int>(leading_number(word)), word});
    }
  }
  return operands.size() == count ? std::optional(operands) : std::nullopt;
}

}  // namespace untwist::tflite

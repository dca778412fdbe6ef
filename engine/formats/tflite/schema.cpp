#include "engine/formats/tflite/schema.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "engine/support/source.hpp"

namespace untwist::tflite {
namespace {

/// The fields of each member of the two unions of options, in order. A dash stands for none.
constexpr std::string_view kOptionFields =
    "biibiib biiibii iII b biiiib ibb bb bbbbbB i ib bb b iiii biibb iibb i I iib i b b - ii - "
    "- - b bb b I bbb iiiiib - - i - bb - - b - - - - - - - - biibb b - - - - b - b iiib ii - i "
    "- - ii - - - - biibbb bbbb biibbb - - bb i - b - i b - - - - - - ii - - - - ii ii i - - - "
    "- - - bbb bb i - - biiibiii ibb - - - ss - - ll I b - - - - - - - - - - ";
constexpr std::string_view kMoreOptionFields =
    "l L LLL LLLLBllLllLllLllI sbsiIB Li bLLLlbi ii L LLL l LLLLI LLLLLi lbi ii LLLlLb L - b i "
    "siBbi - I ";

/// In the order of their codes.
constexpr std::string_view kBuiltinNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

/// In the order of LiteRT's numbers.
constexpr std::array kTensorTypes{
    DType::f32,     DType::f16,     DType::i32,     DType::u8,       DType::i64,   DType::string,
    DType::boolean, DType::i16,     DType::c64,     DType::i8,       DType::f64,   DType::c128,
    DType::u64,     DType::unknown, DType::unknown, DType::u32,      DType::u16,   DType::i4,
    DType::bf16,    DType::i2,      DType::u4,      DType::f8e4m3fn, DType::f8e5m2};

const std::vector<std::string_view>& builtin_names() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (std::string_view rest = kBuiltinNames; !rest.empty();)
      all.push_back(take_until(rest, ' '));
    return all;
  }();
  return names;
}

class Schemas {
 public:
  Schemas() {
    const Schema* details =
        add("", "",
            {add("custom quantization", "B"), add("blockwise quantization", "iiiI"),
             add("multi-axis quantization", "iiiI")});
    const Schema* indices =
        add("", "", {add("indices", "I"), add("indices", "H"), add("indices", "B")});
    const Schema* sparsity =
        add("sparsity", "IIT", {add("dimension", "bibubu", {indices, indices})});
    const Schema* tensor =
        add("tensor", "IbistbtIbTi",
            {add("quantization", "IIILbui", {details}), sparsity, add("subtype", "Ibb")});
    const Schema* op =
        add("operator", "iIIbuBbBIplbui", {options(kOptionFields), options(kMoreOptionFields)});
    const Schema* entry = add("signature entry", "si");
    model =
        add("model", "iTTsTITTTT",
            {add("operator code", "bsii"), add("subgraph", "TIITsi", {tensor, op}),
             add("buffer", "Dpl"), add("metadata", "si"), add("signature", "TTssi", {entry, entry}),
             add("buffer group", "s"), add("external buffer", "iills")});
  }

  const Schema* model;

 private:
  const Schema* add(std::string_view name, std::string_view fields,
                    std::vector<const Schema*> children = {}) {
    return &all_.emplace_back(Schema{name, fields, std::move(children)});
  }

  const Schema* options(std::string_view list) {
    std::vector<const Schema*> members;
    while (!list.empty()) {
      const std::string_view fields = take_until(list, ' ');
      members.push_back(add("options", fields == "-" ? "" : fields));
    }
    return add("", "", std::move(members));
  }

  std::deque<Schema> all_;
};

}  // namespace

const Schema* Schema::child(int slot, std::int64_t member) const {
  const auto is_table = [](char kind) { return kind == 't' || kind == 'T' || kind == 'u'; };
  const Schema* found = children[std::ranges::count_if(fields.substr(0, slot), is_table)];
  if (fields[slot] != 'u') return found;
  return member > 0 && member <= std::ssize(found->children) ? found->children[member - 1]
                                                             : nullptr;
}

const Schema& model_schema() {
  static const Schemas schemas;
  return *schemas.model;
}

std::string builtin_name(std::int64_t code) {
  const bool known = code >= 0 && code < std::ssize(builtin_names());
  return known ? std::string(builtin_names()[code]) : "BUILTIN_" + std::to_string(code);
}

int builtin_code(std::string_view name) {
  const auto found = std::ranges::find(builtin_names(), name);
  return found == builtin_names().end() ? -1 : static_cast<int>(found - builtin_names().begin());
}

DType dtype_of(std::int64_t tensor_type) {
  const bool known = tensor_type >= 0 && tensor_type < std::ssize(kTensorTypes);
  return known ? kTensorTypes[tensor_type] : DType::unknown;
}

int tensor_type(DType dtype) {
  const auto* const found = std::ranges::find(kTensorTypes, dtype);
  const bool known = dtype != DType::unknown && found != kTensorTypes.end();
  return known ? static_cast<int>(found - kTensorTypes.begin()) : -1;
}

}  // namespace untwist::tflite

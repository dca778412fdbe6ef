#include "engine/tensor/standard_names.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace untwist {
namespace {

constexpr std::size_t kAnyNumber = SIZE_MAX;

struct Group {
  std::size_t most_operands;
  std::string_view ops;
};

/// The most operands that each op has taken in any opset up to kNewestOpset.
constexpr std::int64_t kNewestOpset = 29;
constexpr std::array kOps{
    Group{0, "Constant RandomNormal RandomUniform SequenceEmpty "},
    Group{1,
          "Abs Acos Acosh ArgMax ArgMin Asin Asinh Atan Atanh AveragePool Bernoulli BitCast "
          "BitwiseNot BlackmanWindow Cast Ceil Celu ConcatFromSequence ConstantOfShape Cos Cosh "
          "DepthToSpace DequantizePacked Det DynamicQuantizeLinear Elu Erf Exp Expm1 EyeLike "
          "Flatten Floor Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool HammingWindow "
          "HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder IsInf IsNaN LRN "
          "LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization LpPool MaxPool "
          "MeanVarianceNormalization Mish Multinomial Neg NonZero Not Optional "
          "OptionalGetElement OptionalHasElement Pack RandomNormalLike RandomUniformLike "
          "Reciprocal RegexFullMatch Relu Round Selu SequenceLength Shape Shrink Sigmoid Sign "
          "Sin Sinh Size Softmax Softplus Softsign SpaceToDepth Sqrt StringNormalizer "
          "StringSplit Swish Tan Tanh TfIdfVectorizer ThresholdedRelu Transpose Unique "},
    Group{2,
          "Add AffineGrid And BitShift BitwiseAnd BitwiseOr BitwiseXor CastLike CenterCropPad "
          "Compress CumProd CumSum Div Equal Expand Gather GatherElements GatherND GeGLU Greater "
          "GreaterOrEqual GridSample Less LessOrEqual MatMul MaxRoiPool Mod Mul Or PRelu Pow "
          "RMSNormalization ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
          "ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape ReverseSequence SequenceAt "
          "SequenceErase Split SplitToSequence Squeeze StringConcat Sub SwiGLU TopK Trilu Unpack "
          "Unsqueeze Upsample Xor "},
    Group{3,
          "Clip Col2Im Conv ConvTranspose DFT DequantizeLinear Dropout Gemm GroupNormalization "
          "InstanceNormalization LayerNormalization MaxUnpool NegativeLogLikelihoodLoss OneHot "
          "QuantizeLinear Range RoiAlign Scatter ScatterElements ScatterND SequenceInsert "
          "SoftmaxCrossEntropyLoss TensorScatter Tile Where "},
    Group{4,
          "CausalConvWithState ConvInteger GroupedMatMul MatMulInteger Pad Resize "
          "RotaryEmbedding STFT "},
    Group{5, "BatchNormalization DeformConv MelWeightMatrix NonMaxSuppression Slice "},
    Group{6, "GRU LinearAttention RNN "},
    Group{7, "Attention "},
    Group{8, "LSTM QLinearMatMul "},
    Group{9, "QLinearConv "},
    Group{kAnyNumber, "Concat Einsum Loop Max Mean Min Scan SequenceConstruct SequenceMap Sum "},
};

constexpr std::string_view kFloatAttributes =
    "activation_alpha activation_beta alpha beta bias clip cubic_coeff_a epsilon "
    "extrapolation_value gamma height_scale high lambd low max mean min momentum ratio scale "
    "scales softcap spatial_scale value value_float value_floats weights width_scale ";

/// Each word of `text` has a space after it.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (std::size_t end = 0; (end = text.find(' ')) != std::string_view::npos;) {
    words.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return words;
}

const std::unordered_map<std::string, std::size_t>& operand_limits() {
  static const auto limits = [] {
    std::unordered_map<std::string, std::size_t> all;
    for (const Group& group : kOps) {
      for (std::string& op : words_of(group.ops)) all.emplace(std::move(op), group.most_operands);
    }
    return all;
  }();
  return limits;
}

}  // namespace

const std::vector<std::string>& standard_op_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const auto& [op, most] : operand_limits()) all.push_back(op);
    std::ranges::sort(all);
    return all;
  }();
  return names;
}

std::size_t most_operands(const std::string& op, std::int64_t opset) {
  const auto found = operand_limits().find(op);
  return found == operand_limits().end() || opset > kNewestOpset ? kAnyNumber : found->second;
}

bool is_standard_op(std::string_view op) { return operand_limits().contains(std::string(op)); }

bool is_float_attribute(std::string_view op, std::string_view name) {
  if (name == "seed") return op != "Dropout";
  static const std::vector<std::string> names = words_of(kFloatAttributes);
  return std::ranges::binary_search(names, name);
}

}  // namespace untwist

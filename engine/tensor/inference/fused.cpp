// The shapes of the fused ops that ONNX Runtime's optimiser and quantiser leave in published
// models. They are walls, but without their shapes all that follows them would be one too.
#include <algorithm>

#include "engine/tensor/inference/subject.hpp"

namespace untwist::inference {
namespace {

/// The normalised sum, two statistics that are not followed, and the sum itself.
void skip_normalization(const Subject& subject) {
  for (const std::size_t k : {0, 3}) subject.copy_shape(k, 0);
  for (const std::size_t k : {1, 2}) subject.set(k, DType::unknown);
}

void fused_matmul(const Subject& subject) {
  const auto side = [&](std::size_t k, const char* batch_flag, const char* flag) {
    Shape shape = *subject.shape(k);
    if (shape.size() < 2) return shape;
    if (subject.node.int_or(batch_flag, 0) != 0) {
      std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
    }
    if (subject.node.int_or(flag, 0) != 0) std::swap(shape.back(), shape[shape.size() - 2]);
    return shape;
  };
  if (subject.shape(0) == nullptr || subject.shape(1) == nullptr) return;
  subject.set(0, product_shape(subject.sizes, side(0, "transBatchA", "transA"),
                               side(1, "transBatchB", "transB")));
}

void matmul_of_packed_weights(const Subject& subject) {
  const auto* columns = subject.node.get<std::int64_t>("N");
  if (subject.shape(0) == nullptr || subject.shape(0)->empty() || columns == nullptr) return;
  Shape shape = *subject.shape(0);
  shape.back() = subject.sizes.as_size(*columns);
  subject.set(0, std::move(shape));
}

/// Its weights are stored the other way round, so only the attribute says how wide it is.
void quantized_lstm(const Subject& subject) {
  if (subject.node.find("hidden_size") != nullptr) rule_for("LSTM")(subject);
}

void quantized_gemm(const Subject& subject) {
  const auto size = [&](std::size_t k, const char* flag, bool is_first) {
    return subject.shape(k, 2)[(subject.node.int_or(flag, 0) != 0) == is_first ? 1 : 0];
  };
  subject.results[0] = {subject.has(8) ? subject.operand(8).type.dtype : DType::f32,
                        Shape{size(0, "transA", true), size(3, "transB", false)}};
}

/// It is inferred as the plain pool, on a copy of its operand with the channels first.
void quantized_pool(const Subject& subject) {
  if (subject.shape(0) == nullptr || subject.shape(0)->size() < 3) return;
  const bool is_last = subject.node.int_or("channels_last", 0) != 0;
  Shape shape = *subject.shape(0);
  if (is_last) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  if (subject.node.op == "QLinearGlobalAveragePool") {
    std::fill(shape.begin() + 2, shape.end(), 1);
  } else {
    Graph alone;
    const Node pool{.inputs = {alone.add_value({{}, {DType::u8, shape}})},
                    .attributes = subject.node.attributes};
    const OpRow row{.kind = OpKind::pool};
    rule_for(row.kind)({pool, row, alone, subject.floats, subject.sizes, subject.results});
    shape = subject.results[0].shape.value_or(Shape(shape.size(), kUnknown));
  }
  if (is_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  subject.set(0, std::move(shape));
}

}  // namespace

Rule rule_for_fused(std::string_view op) {
  if (op == "SkipLayerNormalization" || op == "SkipSimplifiedLayerNormalization") {
    return skip_normalization;
  }
  if (op == "FusedMatMul") return fused_matmul;
  if (op == "MatMulNBits") return matmul_of_packed_weights;
  if (op == "DynamicQuantizeLSTM") return quantized_lstm;
  if (op == "QGemm") return quantized_gemm;
  if (op == "QLinearAveragePool" || op == "QLinearGlobalAveragePool") return quantized_pool;
  if (op == "FusedConv") return infer_conv;
  if (op == "FusedGemm") return infer_gemm;
  return nullptr;
}

}  // namespace untwist::inference

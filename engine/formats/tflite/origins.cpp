#include "engine/formats/tflite/origins.hpp"

#include <xxhash.h>

#include "engine/formats/onnx/wire.hpp"

namespace untwist::tflite {
namespace {

/// A passthrough is protobuf fields. ONNX has none with this number, so printing skips it.
constexpr std::uint32_t kOriginField = 1000;

class Digest {
 public:
  explicit Digest(std::uint64_t seed = 0) : hash_(seed) {}
  std::uint64_t value() const { return hash_; }

  template <class T>
    requires std::is_arithmetic_v<T>
  void operator()(T number) {
    hash_ = XXH3_64bits_withSeed(&number, sizeof number, hash_);
  }
  void operator()(const std::string& text) {
    hash_ = XXH3_64bits_withSeed(text.data(), text.size(), hash_ + 1);
  }
  void operator()(const TensorPtr& tensor) {
    (*this)(reinterpret_cast<std::uintptr_t>(tensor ? tensor->bytes.data() : nullptr));
  }
  void operator()(const OpaqueAttribute& opaque) { (*this)(opaque.encoded); }
  template <class T>
  void operator()(const std::vector<T>& list) {
    (*this)(list.size());
    for (const T& item : list) (*this)(item);
  }

 private:
  std::uint64_t hash_;
};

/// A hash of what the graph computes, and by which nodes. Their sequence and the ids do not count.
std::uint64_t fingerprint(const Model& model) {
  const Graph& graph = model.graph;
  std::vector<std::uint64_t> hashes(graph.values.size());
  for (std::size_t id = 0; id < hashes.size(); ++id) {
    const GraphValue& value = graph.values[id];
    Digest digest(value.new_order.size());
    if (value.constant && value.passthrough.empty()) {
      digest(std::string(as_chars(value.constant->bytes)));  // A list that the reader has made.
    } else {
      digest(value.passthrough), digest(value.name), digest(value.constant);
    }
    hashes[id] = digest.value();
  }
  std::uint64_t kept = 0;
  for (const Node& node : graph.nodes) {
    Digest digest;
    digest(node.op), digest(node.domain), digest(node.layout.inputs);
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) digest(hashes[id]);
    }
    std::uint64_t whole = digest.value();
    for (const Attribute& attribute : node.attributes) {
      Digest part;
      part(attribute.name);
      std::visit(part, attribute.value);
      whole += part.value();
    }
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      Digest result(whole);
      result(hashes[id]);
      hashes[id] = result.value();
    }
    if (is_verbatim(node) || node.is("Transpose")) kept += whole;
  }
  Digest digest(kept);
  for (const ValueId id : graph.inputs) digest(hashes[id]);
  for (const ValueId id : graph.outputs) digest(hashes[id]);
  for (const auto& [key, text] : model.metadata) digest(key), digest(text);
  return digest.value();
}

}  // namespace

Passthrough origin_mark(std::int64_t index) {
  Passthrough mark;
  wire::put_integer(mark, kOriginField, index);
  return mark;
}

std::int64_t origin_of(const Passthrough& passthrough) {
  const wire::Field field = wire::find(passthrough, kOriginField);
  return field.number == 0 ? -1 : field.integer();
}

bool is_verbatim(const Node& node) { return node.find(kOperatorAttribute) != nullptr; }

void seal(Model& model) {
  model.passthrough = origin_mark(static_cast<std::int64_t>(fingerprint(model)));
}

bool is_as_read(const Model& model) {
  return origin_of(model.passthrough) == static_cast<std::int64_t>(fingerprint(model));
}

}  // namespace untwist::tflite

// What the tables of a .tflite file mean, where the reader and the writer both need it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/tflite/table.hpp"

namespace untwist::tflite {

/// Metadata whose name starts so is untwist's own, and is in Model::metadata.
inline constexpr std::string_view kOwnMetadata = "untwist.";

/// Refuses an index that leads nowhere, a size that is negative or overflows, and too large a
/// model. The functions below rely on it.
void check_contents(const File& file);

/// Why nothing in the file may change; empty if something may.
std::string why_frozen(const File& file);

/// The subgraph that a runtime starts in. The others are kept as they are.
const Table& main_subgraph(const Table& model);
/// The builtin of an entry in the list of operator codes.
std::int64_t code_of(const Table& code);
/// An operator's builtin code, and the version of its op.
std::int64_t code_of(const Table& model, const Table& op);
std::int64_t version_of(const Table& model, const Table& op);
/// The data of a buffer, whether it lies in the flatbuffer or past it.
SharedBytes buffer_data(const Table& model, std::int64_t buffer);

/// A real number is scale * (stored - zero_point), with one pair in all or one for each place along
/// `axis`.
struct Quantization {
  std::vector<float> scales;
  Ints zero_points;
  std::int64_t axis = 0;
  /// It has another scheme, such as blocks.
  bool is_special = false;

  bool is_per_axis() const { return scales.size() > 1; }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};
Quantization quantization_of(const Table& tensor);

/// Calls `visit` with each slot of a tensor's quantisation that holds the index of another tensor.
template <class T, class Visit>
void for_each_parameter_tensor(T& tensor, Visit visit) {
  using Slots = slots::QuantizationParameters;
  for (auto& field : tensor.fields) {
    if (field.slot != slots::Tensor::quantization) continue;
    // The first kind of details is a custom one, and holds only bytes.
    if (field.tables[0].number(Slots::details_type) <= 1) continue;
    for (auto& details : field.tables[0].fields) {
      if (details.slot != Slots::details || details.tables[0].schema == nullptr) continue;
      visit(details.tables[0], slots::BlockwiseQuantization::scales);
      visit(details.tables[0], slots::BlockwiseQuantization::zero_points);
    }
  }
}

}  // namespace untwist::tflite

// TensorProto and SparseTensorProto, in and out.
#pragma once

#include <string>
#include <string_view>

#include "engine/formats/files/data_file.hpp"
#include "engine/formats/files/rope.hpp"
#include "engine/formats/reading.hpp"

namespace untwist {

struct TensorOrigin {
  /// The tensor's own name, which counts only in an attribute.
  std::string name;
  Passthrough passthrough;
  /// Whether it goes to the data file, if the model has one.
  bool external = false;
  /// For a random tensor of a text graph: the text that makes it again.
  std::string recipe;
  /// Set for a sparse tensor, whose Tensor holds the dense form.
  TensorPtr sparse_values;
  TensorPtr sparse_indices;
  /// Whether a Constant node made it dense. A sparse initializer has another type.
  bool sparse_in_node = false;
};

namespace onnx {

/// `message` lies in what `owner` keeps alive. These throw Refusal and wire::Malformed.
TensorPtr read_tensor(std::string_view message, const std::shared_ptr<const void>& owner,
                      Reading& reading);
TensorPtr read_sparse_tensor(std::string_view message, const std::shared_ptr<const void>& owner,
                             Reading& reading, bool in_node);
/// The tensor that `sparse.sparse_values` and `sparse.sparse_indices` describe.
TensorPtr make_dense(TensorOrigin sparse, std::vector<std::int64_t> dims, Reading& reading);
/// Refuses external data in an AttributeProto that passes through, where it could not follow.
void check_opaque_attribute(std::string_view message);

bool is_sparse(const Tensor& tensor);
Rope write_tensor(const Tensor& tensor, std::string_view name, DataFile& data);
Rope write_sparse_tensor(const Tensor& tensor, std::string_view name, DataFile& data);

/// A StringStringEntryProto.
std::string write_entry(std::string_view key, std::string_view value);

}  // namespace onnx
}  // namespace untwist

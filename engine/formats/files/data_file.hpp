// The file beside a model that holds its large tensors.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "engine/formats/files/output_files.hpp"
#include "engine/formats/files/rope.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// Keeps `files` from replacing any file that `model` reads tensors from, and from being more
/// readable than the model's files.
void protect_data(const Model& model, OutputFiles& files);

class DataFile {
 public:
  /// Which of the large tensors it takes.
  enum class Takes : std::uint8_t { none, new_and_external, all };

  /// Takes nothing.
  DataFile() = default;
  /// For the model that will be written to `model_path`.
  DataFile(const Model& model, std::string model_path, Takes takes);

  bool takes(const Tensor& tensor) const;
  /// Returns the tensor's offset. Tensors that share their bytes share it.
  std::uint64_t add(const Tensor& tensor);
  /// Known after the first add(): "MODEL.data", or "MODEL.1.data" and so on if another model needs
  /// the file of that name.
  const std::string& name() const { return name_; }

  /// Adds the data, if there is any, and then the model's own file. Protects the input's data.
  void stage(const Rope& model_content, OutputFiles& files) const;

 private:
  void choose_name();
  bool may_replace(const std::string& path) const;

  const Model* model_ = nullptr;
  std::string model_path_;
  Takes takes_ = Takes::none;
  std::string name_;
  bool replaces_ = false;
  Rope content_;
  std::map<std::pair<const std::byte*, std::size_t>, std::uint64_t> offsets_;
};

}  // namespace untwist

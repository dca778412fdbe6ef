// ONNX in and out. Weights stay in the mapped file, and what is not understood passes through.
#pragma once

#include <optional>
#include <string>

#include "engine/formats/files/input_file.hpp"
#include "engine/formats/files/output_files.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// Nodes come sorted, Constant nodes as constants, and types as declared. Throws InputError.
/// `name` is for messages. External data is looked for beside `path`, and refused without one.
Model parse_onnx(const SharedBytes& bytes, const std::string& name,
                 const std::optional<std::string>& path = {});

/// One message that holds every tensor. Throws OutputError past protobuf's 2 GiB.
std::string serialize_onnx(const Model& model);
/// Adds the model, and its data file if it needs one, to `files`.
void stage_onnx(const Model& model, const std::string& path, OutputFiles& files);

}  // namespace untwist

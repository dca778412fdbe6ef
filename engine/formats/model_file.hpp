// A model in a file of any format. The table of formats is in model_file.cpp.
#pragma once

#include <string>

#include "engine/formats/files/output_files.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// Tells the format by the content. Types are as declared, not yet inferred. Throws InputError.
Model load_model(const std::string& path);
/// The same for a file's bytes. External data is refused.
Model parse_model(std::string bytes);

/// The bytes of one file that holds it all: TFLite if the model was read from that, and else ONNX.
std::string serialize_model(const Model& model);
/// Writes that format, or text if `path` ends in ".utg", whole or not at all. Throws UsageError for
/// a name that asks to convert to TFLite, or from it.
void save_model(const Model& model, const std::string& path);
/// The same, as part of `files`.
void stage_model(const Model& model, const std::string& path, OutputFiles& files);

/// Keeps `files` from replacing the data of `model`, or the file `input` that it was read from.
/// Only `output`, the model's new version, may take the place of `input`.
void protect_input(const Model& model, const std::string& input, const std::string& output,
                   OutputFiles& files);

}  // namespace untwist

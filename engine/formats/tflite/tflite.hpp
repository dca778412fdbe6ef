// LiteRT's .tflite files in and out. docs/tflite.md says what is understood, and what is kept.
//
// A model that is read holds its file, and the writer edits that: it replaces the first subgraph's
// operators and tensors, and copies all else. So only a model that was read can be written.
#pragma once

#include <optional>
#include <string>

#include "engine/formats/files/rope.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// By the content, or by the name if the content is too damaged to tell.
bool is_tflite(std::string_view bytes, std::string_view name);

/// `name` is for messages, and `path` is the file that the bytes are from. Throws InputError.
Model parse_tflite(const SharedBytes& bytes, const std::string& name,
                   const std::optional<std::string>& path = {});

/// Why a model that was read from such a file cannot be changed; empty if it can.
std::string why_frozen(const Model& model);

/// The file's own bytes, if the model is as it was read.
Rope encode_tflite(const Model& model);

}  // namespace untwist

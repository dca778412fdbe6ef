// The text form of a model (.utg), which docs/text-graphs.md describes:
//
//     x: f32[N,3,4]
//     y = Transpose(x, perm=[0,2,1])
//     z = Add(y, [1.0, 2.0, 3.0])
//     output z
#pragma once

#include <optional>
#include <string>

#include "engine/formats/files/output_files.hpp"
#include "engine/support/source.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// Types are as declared. Data files are looked for beside `path`, and refused without one.
/// Throws an InputError with a caret.
Model parse_text_graph(const Source& source, const std::optional<std::string>& path = {});

/// Text that reads back to a model that computes the same. It refers to large weights where they
/// lie, and leaves out doc strings and the like, with a comment that says so.
std::string print_text_graph(const Model& model);

/// Adds text that keeps everything, and a data file for its large weights, to `files`.
void stage_text_graph(const Model& model, const std::string& path, OutputFiles& files);

}  // namespace untwist

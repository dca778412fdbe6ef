// Two ways to spell an op do not survive between Transposes:
//   - ONNX Runtime moves a Transpose through a Resize as if it had no `axes`.
//   - ONNX's inference gives a ConvTranspose the wrong rank if its `output_shape` is smaller than
//   its
//     input.
// So an op that is to get a layout is spelt without them first.
#pragma once

#include "backends/spec/backend.hpp"

namespace untwist {

/// False for a node that has one of those spellings. Types must have been inferred.
bool is_plain(const Graph& graph, const Node& node);

/// Respells, where it can, the nodes of one graph whose ops the backend gives a layout. Says
/// whether any changed; types must then be inferred again.
bool spell_plainly(Graph& graph, const BackendSpec& backend);

}  // namespace untwist

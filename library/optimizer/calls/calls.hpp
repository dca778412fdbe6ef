// During the search, an op in another layout is the standard op with a Node::layout, and every
// permute is a Transpose. In a model, each is a call: a node that is named after the backend's
// kernel. docs/backends.md has the contract.
#pragma once

#include <string>

#include "backends/spec/backend.hpp"

namespace untwist {

/// Turns each call of any backend into the standard op with a Node::layout, and each of this
/// backend's permute ops, and any that untwist emitted, into a Transpose, in bodies and functions
/// too. The kernels, functions and opset imports that only they used go. Needs no types.
void raise_calls(Model& model, const BackendSpec& backend);

/// The reverse: nodes with a layout become calls, Transposes become the backend's emitted permute
/// op, and Model::kernels lists what they call. `plain_domain` is as in Options; one that is the
/// standard's throws UsageError.
void name_calls(Model& model, const BackendSpec& backend, const std::string& plain_domain = {});
/// In place of that: each node with a layout becomes Transpose, the standard op, Transpose.
void inline_calls(Model& model, const OpTable& table);

}  // namespace untwist

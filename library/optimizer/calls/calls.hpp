// In a file, an op in another layout is a call to a local function whose body is Transpose, the
// standard op, Transpose. In memory it is that op with a Node::layout. docs/backends.md has the
// contract.
#pragma once

#include <string>

#include "backends/spec/backend.hpp"

namespace untwist {

/// Turns each call that any backend wrote into the standard op with a Node::layout, and each of
/// this backend's permute ops, and any that untwist emitted, into a Transpose, in bodies and
/// functions too. The functions and opset imports that only they used go. Needs no types.
void raise_calls(Model& model, const Backend& backend);

struct CallOptions {
  /// If not empty, calls are plain nodes in this domain, and no function is written.
  std::string plain_domain;
};

/// The reverse: nodes with a layout become calls, and Transposes become the backend's emitted
/// permute op. Throws UsageError for a plain domain that is the standard's.
void write_calls(Model& model, const Backend& backend, const CallOptions& options = {});

}  // namespace untwist

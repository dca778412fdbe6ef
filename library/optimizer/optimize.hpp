// The whole optimiser.
//
//   Model model = load_model("model.onnx");
//   const Report report = optimize(model, Backend::load("nhwc"));
//   save_model(model, "out.onnx");
#pragma once

#include "backends/spec/backend.hpp"
#include "engine/tensor/graph.hpp"
#include "library/optimizer/options.hpp"
#include "library/optimizer/report/report.hpp"

namespace untwist {

/// Replaces `model` with one that computes the same, runs each op in a layout that the backend
/// accepts, and is no worse on the objective than wrapping each such op in permutes would be.
///
/// Throws InputError for a model that can never run or cannot be made legal, and for a mistake in a
/// rule file; UsageError for a bad option; and InternalError if the result fails its own check.
/// After a throw, `model` is valid to destroy or assign, but its content is unspecified.
Report optimize(Model& model, const Backend& backend, const Options& options = {});

}  // namespace untwist

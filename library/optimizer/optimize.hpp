// The whole optimiser.
//
//   Model model = load_model("model.onnx");
//   const Report report = optimize(model, Backend::load("nhwc"));
//   save_model(model, "out.onnx");
#pragma once

#include <memory>
#include <string>

#include "engine/support/source.hpp"
#include "engine/tensor/graph.hpp"
#include "library/optimizer/options.hpp"
#include "library/optimizer/report/report.hpp"

namespace untwist {

struct BackendSpec;

/// A target to optimise for. It never changes, so copies and threads share its data.
class Backend {
 public:
  /// The shipped backend of that name, or else the file at that path. Throws UsageError if there
  /// is neither, and InputError for a mistake in a file.
  static Backend load(const std::string& name_or_path);
  /// From TOML text. A relative path in `extends` starts at the folder of the source's name.
  static Backend parse(const Source& source);

  operator const BackendSpec&() const { return *spec_; }

 private:
  explicit Backend(BackendSpec spec);

  std::shared_ptr<const BackendSpec> spec_;
};

/// Replaces `model` with one that computes the same, runs each op in a layout that the backend
/// accepts, and is no worse on the objective than wrapping each such op in permutes would be.
///
/// Throws InputError for a model that can never run or cannot be made legal, and for a mistake in a
/// rule file; UsageError for a bad option; and InternalError if the result fails its own check.
/// After a throw, `model` is valid to destroy or assign, but its content is unspecified.
Report optimize(Model& model, const BackendSpec& backend, const Options& options = {});

/// What Report::cost would give as `before`. Throws UsageError if there are no costs.
double estimate_cost(Model model, const BackendSpec& target, Options options = {});

}  // namespace untwist

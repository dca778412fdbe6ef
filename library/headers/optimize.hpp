// The optimiser: build or load a model, optimise it for a backend, and save it.
//
//   untwist::Model model = untwist::load_model("model.onnx");
//   const untwist::Report report = untwist::optimize(model, untwist::Backend::load("nhwc"));
//   untwist::save_model(model, "out.onnx");
//
// docs/cpp-api.md lists the names that are public.
#pragma once

#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/builder.hpp"
#include "library/optimizer/optimize.hpp"

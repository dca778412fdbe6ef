// The bare engine, for any language: an e-graph with an analysis, rules as text or callbacks, the
// runner, extraction and explanations. It knows nothing of tensors.
//
// docs/cpp-api.md lists the names that are public.
#pragma once

#include "engine/egraph/egraph.hpp"
#include "engine/egraph/explain.hpp"
#include "engine/extract/cheapest.hpp"
#include "engine/rewrite/analyses.hpp"
#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/term.hpp"

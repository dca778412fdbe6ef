// The class behind untwist.engine.EGraph.
#pragma once

#include <nanobind/nanobind.h>

namespace untwist::python {

void bind_engine(nanobind::module_& module);

}  // namespace untwist::python

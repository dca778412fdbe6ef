// Mends what runtimes load only while they cannot work out its shapes. They can once the optimiser
// has made computed sizes constants.
#pragma once

#include "engine/tensor/graph.hpp"

namespace untwist {

/// In the graph and its bodies: an If whose condition is known becomes the branch that it takes,
/// since the other is often written for other shapes. And a Range gets scalars in place of lists of
/// one. Types must have been inferred, and stay true. Returns whether anything changed.
bool apply_known_shapes(Graph& graph);

}  // namespace untwist

// Lowering for the ops that rules build, which no graph holds yet.
#pragma once

#include "library/optimizer/lower/lowering.hpp"

namespace untwist {

/// The layouts that the backend accepts for the site. Empty for an op that keeps its own.
std::vector<LayoutChoice> layouts_of_built(const rules::Site& site,
                                           const std::vector<Opset>& opsets, const OpTable& table,
                                           const BackendSpec& backend);

}  // namespace untwist

// The standard rules, which are compiled into the program.
#pragma once

#include <span>

#include "engine/support/source.hpp"

namespace untwist {

/// In the order in which they are applied.
std::span<const EmbeddedFile> standard_rule_files();

}  // namespace untwist

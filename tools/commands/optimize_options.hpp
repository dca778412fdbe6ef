// The command-line options that every command which optimises shares.
#pragma once

#include "backends/spec/backend.hpp"
#include "library/optimizer/options.hpp"
#include "tools/commands/command.hpp"

namespace untwist::cli {

/// `own`, followed by the shared options. --backend is not among them.
std::vector<Option> with_optimize_options(std::vector<Option> own);
Option backend_option();
Option ops_option();

/// Reads the files that the arguments name.
Options optimize_options(const Arguments& arguments);
std::string backend_name(const Arguments& arguments, const Model& model);

}  // namespace untwist::cli

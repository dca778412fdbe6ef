// The checks behind the statements `analysis` and `case`. Each throws InputError.
#pragma once

#include "engine/rewrite/analyses.hpp"
#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {

/// Adds the analysis to the reader's language, with the functions NAME and has-NAME.
void declare_analysis(const Reader& reader, const Token& name, const Token& type,
                      const Token& join);

DeclaredAnalysis& analysis_named(const Reader& reader, const Token& name);

/// `pattern` is what the case's query came from.
void add_case(const Reader& reader, const Syntax& pattern, DeclaredAnalysis& analysis,
              DeclaredAnalysis::Case added);

}  // namespace untwist::rewrite

// The zip archive of associated files, such as labels, that may be appended to a .tflite file.
#pragma once

#include "engine/formats/files/rope.hpp"

namespace untwist::tflite {

/// Whether the file ends in an archive with 64-bit offsets, which append_with_archive() cannot
/// move.
bool has_wide_archive(std::string_view file);

/// Appends `file` from the byte `from` on. If it ends in an archive whose offsets count from the
/// start of the file, they are set to count from the start of `out`.
void append_with_archive(Rope& out, const SharedBytes& file, std::size_t from);

}  // namespace untwist::tflite

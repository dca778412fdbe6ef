// Writing a rope to a file, as fast as the file's bytes could be copied.
#pragma once

#include "engine/formats/files/rope.hpp"

namespace untwist {

/// Writes at the descriptor's position. Bytes of a mapped file are read only by the kernel, and do
/// not stay in memory. Returns 0 or an errno. Throws InputError if such a file has been shortened.
int write_rope(int target, const Rope& rope);

/// The same for a regular file that is empty. The halves of a large rope go side by side, so that
/// one is read while the other is written.
int fill_file(int target, const Rope& rope);

}  // namespace untwist

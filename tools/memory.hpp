// How the command uses memory. The library leaves this to the program that it is in.
#pragma once

#include <cstddef>

namespace untwist::cli {

/// Makes the heap start with a stretch of huge pages, where the system allows. A run on a typical
/// model takes milliseconds, and a page fault for each 4 KiB would be a fifth of them.
void start_heap_in_huge_pages();
/// As malloc. Once the heap is started, what it grows by is in huge pages too.
void* allocate_in_huge_pages(std::size_t bytes);

}  // namespace untwist::cli

#include "tools/memory.hpp"

#include <atomic>
#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace untwist::cli {

#if defined(__GLIBC__) && defined(MADV_HUGEPAGE)

namespace {

/// The heap grows by this much more than it must.
constexpr int kStretch = 32 << 20;
/// From this size, a block is a mapping of its own.
constexpr int kOwnMapping = 4 << 20;

/// Where the heap ended at the last look. Null until it is started.
std::atomic<char*> heap_end;

void advise_huge(char* begin, const char* end) {
  begin -= reinterpret_cast<std::uintptr_t>(begin) % ::getpagesize();
  ::madvise(begin, static_cast<std::size_t>(end - begin), MADV_HUGEPAGE);
}

}  // namespace

void start_heap_in_huge_pages() {
  mallopt(M_TOP_PAD, kStretch);
  mallopt(M_MMAP_THRESHOLD, kOwnMapping);
  heap_end = static_cast<char*>(sbrk(0));
  // This does not fit, so the heap grows. It is never touched or freed, so what comes next lies
  // past the first border of a huge page.
  [[maybe_unused]] static void* volatile const spacer = allocate_in_huge_pages(2 << 20);
}

void* allocate_in_huge_pages(std::size_t bytes) {
  char* const block = static_cast<char*>(std::malloc(bytes));
  char* const before = heap_end.load(std::memory_order_relaxed);
  if (block == nullptr || before == nullptr) return block;
  if (bytes >= kOwnMapping) advise_huge(block, block + bytes);
  char* const after = static_cast<char*>(sbrk(0));
  if (after != before) heap_end.store(after, std::memory_order_relaxed);
  if (after > before) advise_huge(before, after);
  return block;
}

#else

void start_heap_in_huge_pages() {}
void* allocate_in_huge_pages(std::size_t bytes) { return std::malloc(bytes); }

#endif

}  // namespace untwist::cli

// The command's operator new. A model is many short lists and names, on which malloc spends a tenth
// of a run; this keeps a list of free blocks for each small size. Debian ships the general
// allocators as shared libraries, which would take longer to load than they save.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

#include "tools/memory.hpp"

namespace {

constexpr std::size_t kUnit = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
/// Each block follows a header that holds its size in units, or 0 if it is malloc's own.
using Header = std::uint64_t;
constexpr std::size_t kMostUnits = 32;
constexpr std::size_t kChunk = std::size_t{64} << 10;

/// Chunks are never given back. A block joins the list of the thread that frees it.
struct Pool {
  /// By size in units. Each free block holds the address of the next.
  std::array<char*, kMostUnits + 1> free;
  char* unused;
  std::size_t unused_bytes;
};
constinit thread_local Pool pool{};

/// Room for `bytes`, aligned, with room for a header before it.
char* from_malloc(std::size_t bytes) {
  if (bytes > SIZE_MAX - kUnit) throw std::bad_alloc();
  void* start = untwist::cli::allocate_in_huge_pages(bytes + kUnit);
  if (start == nullptr) throw std::bad_alloc();
  return static_cast<char*>(start) + kUnit;
}

char* with_header(char* block, Header units) {
  std::memcpy(block - sizeof units, &units, sizeof units);
  return block;
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (bytes > kMostUnits * kUnit - sizeof(Header)) return with_header(from_malloc(bytes), 0);
  const std::size_t units = (bytes + sizeof(Header) + kUnit - 1) / kUnit;
  if (char* block = pool.free[units]) {
    std::memcpy(static_cast<void*>(&pool.free[units]), block, sizeof block);
    return block;
  }
  if (pool.unused_bytes < units * kUnit) {
    pool.unused = from_malloc(kChunk);
    pool.unused_bytes = kChunk;
  }
  char* block = pool.unused;
  pool.unused += units * kUnit;
  pool.unused_bytes -= units * kUnit;
  return with_header(block, units);
}

void operator delete(void* address) noexcept {
  if (address == nullptr) return;
  char* block = static_cast<char*>(address);
  Header units = 0;
  std::memcpy(&units, block - sizeof units, sizeof units);
  if (units == 0) return std::free(block - kUnit);
  std::memcpy(block, static_cast<const void*>(&pool.free[units]), sizeof block);
  pool.free[units] = block;
}

void operator delete(void* address, std::size_t) noexcept { operator delete(address); }

// The memory resources of std::pmr always state an alignment.
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (alignment <= std::align_val_t{kUnit}) return operator new(bytes);
  void* block = nullptr;
  if (posix_memalign(&block, static_cast<std::size_t>(alignment), bytes) != 0) {
    throw std::bad_alloc();
  }
  return block;
}

void operator delete(void* address, std::align_val_t alignment) noexcept {
  if (alignment <= std::align_val_t{kUnit}) return operator delete(address);
  std::free(address);
}

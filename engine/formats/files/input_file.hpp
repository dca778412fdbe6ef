// Files read through a memory map, so that bytes which nobody looks at cost no memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/tensor/graph.hpp"

namespace untwist {

/// Bytes, and what keeps them alive.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static SharedBytes own(std::string bytes);
};

inline std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::span<const std::byte> as_bytes(std::string_view chars) {
  return std::as_bytes(std::span(chars));
}

/// An open file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// The file behind a memory map. It holds no descriptor: a model may have thousands of files.
struct Mapping {
  std::string path;
  std::string_view view;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  /// Null unless `owner` came from map_file(), and `bytes` lie in that file.
  static const Mapping* of(const std::shared_ptr<const void>& owner, std::string_view bytes);
  /// Not open if the path now names another file.
  Descriptor reopen() const;
  /// Unmaps: a Mapping is the deleter of its owner, which is how of() finds it.
  void operator()(const void* address) const;
};

/// Throws an InputError that gives `errno` as the cause.
[[noreturn]] void cannot_read(const std::string& path);

/// Maps a regular file. Throws InputError for anything else.
SharedBytes map_file(const std::string& path);
/// The same, but reads a pipe to its end, and refuses more than limits::kMaxFileBytes unless a
/// regular file `may_be_larger`.
SharedBytes read_model_bytes(const std::string& path,
                             bool (*may_be_larger)(std::string_view bytes) = nullptr);

/// A hash of `bytes`. Those of a mapped file do not stay in memory.
std::uint64_t checksum(const SharedBytes& bytes);

/// The folder of `path`, or "." if it names none.
std::string folder_of(const std::string& path);
/// Whether `path` lies in or under `folder`, once the links in both have been followed.
bool is_within(const std::string& path, const std::string& folder);
/// Adds `path` to the sources of a model, if it is a regular file.
void note_source(const std::string& path, Storage& storage);
/// Whether both paths lead to one existing file.
bool same_file(const std::string& a, const std::string& b);

}  // namespace untwist

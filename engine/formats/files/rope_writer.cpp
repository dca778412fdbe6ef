#include "engine/formats/files/rope_writer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <optional>

#include "engine/support/error.hpp"

namespace untwist {
namespace {

/// Passes the pieces through a buffer that stays in the cache, in writes that end on round offsets
/// so that the page cache can use large folios. Mapped bytes are read from their file: mapping the
/// pages takes longer than copying them, and would count as memory of the process.
class RopeWriter {
 public:
  static constexpr std::size_t kBatch = std::size_t{256} << 10;

  /// With a `place`, it starts at that byte of the rope and of the file. Otherwise it writes at the
  /// descriptor's position.
  RopeWriter(int target, std::optional<off_t> place)
      : target_(target), place_(place), position_(place.value_or(0)) {}

  /// Stops at byte `end` of the rope.
  int write(const Rope& rope, std::size_t end) {
    std::size_t passed = 0;
    rope.for_each([&](const SharedBytes& bytes) {
      const std::size_t start = std::exchange(passed, passed + bytes.view.size());
      if (error_ != 0 || position_ >= std::min(passed, end)) return;
      std::string_view rest = bytes.view.substr(position_ - start, end - position_);
      const Mapping* mapping = Mapping::of(bytes.owner, rest);
      const bool from_file = mapping != nullptr && open(*mapping);
      if (from_file && rest.size() >= kWorthAKernelCopy) copy_in_kernel(rest);
      while (!rest.empty() && error_ == 0) {
        const std::string_view piece = rest.substr(0, kBatch - position_ % kBatch);
        char* const place = buffer_.get() + held_;
        if (from_file) {
          read(piece, place);
        } else {
          std::memcpy(place, piece.data(), piece.size());
        }
        held_ += piece.size();
        position_ += piece.size();
        rest.remove_prefix(piece.size());
        if (position_ % kBatch == 0) flush();
      }
    });
    flush();
    return error_;
  }

 private:
  /// A file system may share such a stretch between the files, and copy nothing.
  static constexpr std::size_t kWorthAKernelCopy = std::size_t{16} << 20;

  /// Makes `mapping` the source. False if its path now names another file.
  bool open(const Mapping& mapping) {
    if (std::exchange(mapping_, &mapping) != &mapping) source_ = mapping.reopen();
    return static_cast<bool>(source_);
  }

  off_t offset_of(std::string_view bytes) const { return bytes.data() - mapping_->view.data(); }

  void read(std::string_view bytes, char* place) const {
    while (!bytes.empty()) {
      const ssize_t count = ::pread(source_.get(), place, bytes.size(), offset_of(bytes));
      if (count == 0) {
        throw InputError(mapping_->path + ": the file changed while it was being read");
      }
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) cannot_read(mapping_->path);
      bytes.remove_prefix(count);
      place += count;
    }
  }

  void flush() {
    for (std::size_t done = 0; done < held_ && error_ == 0;) {
      const char* const next = buffer_.get() + done;
      const ssize_t count = place_ ? ::pwrite(target_, next, held_ - done, *place_)
                                   : ::write(target_, next, held_ - done);
      if (count < 0 && errno != EINTR) error_ = errno;
      if (count > 0) done += count;
      if (count > 0 && place_) *place_ += count;
    }
    held_ = 0;
  }

  /// Takes from `bytes` what could be copied from file to file.
  void copy_in_kernel([[maybe_unused]] std::string_view& bytes) {
#ifdef __linux__
    flush();
    while (!bytes.empty() && error_ == 0) {
      off_t offset = offset_of(bytes);
      const ssize_t count = ::copy_file_range(source_.get(), &offset, target_,
                                              place_ ? &*place_ : nullptr, bytes.size(), 0);
      if (count <= 0) return;
      bytes.remove_prefix(count);
      position_ += count;
    }
#endif
  }

  int target_;
  /// Where the next write goes.
  std::optional<off_t> place_;
  int error_ = 0;
  const Mapping* mapping_ = nullptr;
  Descriptor source_;
  std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kBatch);
  std::size_t held_ = 0;
  /// In the rope. Counts the bytes that are held too.
  std::size_t position_;
};

}  // namespace

int write_rope(int target, const Rope& rope) {
  return RopeWriter(target, std::nullopt).write(rope, rope.size());
}

int fill_file(int target, const Rope& rope) {
  constexpr std::size_t kWorthAThread = std::size_t{2} << 20;
  if (rope.size() < kWorthAThread) return write_rope(target, rope);
  const std::size_t middle = rope.size() / 2 / RopeWriter::kBatch * RopeWriter::kBatch;
  auto first = std::async([&] { return RopeWriter(target, 0).write(rope, middle); });
  const int error = RopeWriter(target, static_cast<off_t>(middle)).write(rope, rope.size());
  return std::max(first.get(), error);
}

}  // namespace untwist

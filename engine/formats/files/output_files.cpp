#include "engine/formats/files/output_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <optional>
#include <span>
#include <system_error>

#include "engine/formats/files/rope_writer.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

[[noreturn]] void fail(const std::string& path, int error = errno) {
  throw OutputError(
      fmt::format("cannot write {}: {}", path, std::generic_category().message(error)));
}

/// Holds back this thread's signals while it lives.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// A hidden name beside an output, which is removed with this object.
class HiddenName {
 public:
  HiddenName() = default;
  HiddenName(HiddenName&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~HiddenName() {
    if (!path_.empty()) ::unlink(path_.c_str());
  }

  /// Calls `make` with names until one is free. Returns whether it succeeded.
  template <class Make>
  bool claim(const std::string& beside, Make make) {
    for (int attempt = 0;; ++attempt) {
      std::string name = fmt::format("{}/.untwist-{}-{}.tmp", folder_of(beside), getpid(), attempt);
      if (make(name.c_str())) {
        path_ = std::move(name);
        return true;
      }
      if (errno != EEXIST) return false;
    }
  }

  /// Returns whether it succeeded.
  bool move_to(const std::string& path) {
    if (std::rename(path_.c_str(), path.c_str()) != 0) return false;
    forget();
    return true;
  }
  void forget() { path_.clear(); }
  explicit operator bool() const { return !path_.empty(); }

 private:
  std::string path_;
};

Descriptor create(const char* path, mode_t mode) {
  return Descriptor(::open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

/// The permissions that a file of `group` may have, if it holds what `sources` held.
mode_t allowed_mode(std::span<const SourceFile> sources, gid_t group) {
  mode_t mode = 0777;
  for (const SourceFile& source : sources) {
    bool members = (source.mode & S_IRGRP) != 0;
    bool others = (source.mode & S_IROTH) != 0;
    // Under another group, a reader of either class may have been of either class before.
    if (source.group != group) members = others = members && others;
    if (!members) mode &= ~S_IRWXG;
    if (!others) mode &= ~S_IRWXO;
  }
  return mode;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

class OutputFiles::File {
 public:
  File(std::string path, const Rope& content, bool refers_to_earlier,
       std::span<const SourceFile> sources)
      : path_(std::move(path)), refers_to_earlier_(refers_to_earlier) {
    struct stat old{};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    if (path_.ends_with('/') || (exists && S_ISDIR(old.st_mode))) fail(path_, EISDIR);
    if (is_stream(path_)) {
      streamed_ = content;
      return;
    }
    const mode_t mode = 0666 & allowed_mode(sources, sources.empty() ? 0 : sources[0].group);
    open_unnamed(mode);
    const auto open_named = [&](const char* name) { return bool(file_ = create(name, mode)); };
    if (!file_ && !fresh_.claim(path_, open_named)) fail(path_);
    struct stat fresh{};
    if (::fstat(file_.get(), &fresh) != 0) fail(path_);
    // This fails where a file system has no permissions.
    ::fchmod(file_.get(), (exists ? old : fresh).st_mode & allowed_mode(sources, fresh.st_gid));
    replaces_source_ = exists && std::ranges::any_of(sources, [&](const SourceFile& source) {
                         return source.device == old.st_dev && source.inode == old.st_ino;
                       });
    // ext4 flushes a file that replaces another only if its room was not reserved.
    if (!exists) reserve(content.size());
    if (const int error = fill_file(file_.get(), content)) fail(path_, error);
    // A network file system reports a full disk only when a descriptor is closed.
    if (::close(::dup(file_.get())) != 0) fail(path_);
  }

  const std::string& path() const { return path_; }

  bool replaces_source() const { return replaces_source_; }

  /// Waits until the content is on the disk.
  void flush() const {
    if (!streamed_ && ::fsync(file_.get()) != 0) fail(path_);
  }

  bool is(const std::string& path) const {
    return !streamed_ && base_name(path) == base_name(path_) &&
           same_file(folder_of(path), folder_of(path_));
  }

  void write_stream() const {
    if (!streamed_) return;
    // Standard output is not opened anew: it may be a socket, or a file with a shared position.
    const Descriptor stream(path_ == "/dev/stdout"
                                ? ::dup(STDOUT_FILENO)
                                : ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream) fail(path_);
    if (const int error = write_rope(stream.get(), *streamed_)) fail(path_, error);
  }

  /// Does all that needs room on the disk.
  void prepare(bool keep_old) {
    if (streamed_) return;
    const auto link_new = [&](const char* name) {
      return ::linkat(AT_FDCWD, handle().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    };
    if (!fresh_ && !fresh_.claim(path_, link_new)) fail(path_);
    const auto link_old = [&](const char* name) {
      return ::linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, name, 0) == 0;
    };
    // Where there are no hard links, the old file cannot be put back.
    if (keep_old) old_.claim(path_, link_old);
  }

  void withdraw_old() {
    if (refers_to_earlier_ && old_) changed_ = ::unlink(path_.c_str()) == 0;
  }

  void place() {
    if (streamed_) return;
    if (!fresh_.move_to(path_)) fail(path_);
    changed_ = true;
  }

  void restore() {
    if (!changed_) return;
    if (!old_) ::unlink(path_.c_str());
    if (old_ && !old_.move_to(path_)) old_.forget();
  }

 private:
  std::string handle() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  /// Makes a large write a fifth faster. If it fails, so will the write, or it was not needed.
  void reserve([[maybe_unused]] std::uint64_t size) const {
#ifdef __linux__
    constexpr std::uint64_t kWorthIt = 1 << 20;
    if (size >= kWorthIt)
      ::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
#endif
  }

  void open_unnamed([[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
    file_ = Descriptor(::open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
    if (file_ && ::access(handle().c_str(), F_OK) != 0) file_ = Descriptor();
#endif
  }

  std::string path_;
  bool refers_to_earlier_;
  std::optional<Rope> streamed_;
  Descriptor file_;
  HiddenName fresh_;
  HiddenName old_;
  bool replaces_source_ = false;
  bool changed_ = false;
};

OutputFiles::OutputFiles() = default;
OutputFiles::~OutputFiles() = default;

bool OutputFiles::is_stream(const std::string& path) {
  // These are links, and lead to a regular file when the shell redirects to one.
  if (path.starts_with("/dev/std")) return true;
  if ((path.starts_with("/dev/") || path.starts_with("/proc/")) &&
      folder_of(path).ends_with("/fd")) {
    return true;
  }
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

void OutputFiles::add(const std::string& path, std::string_view content) {
  add(path, Rope(std::string(content)));
}

void OutputFiles::add(const std::string& path, const Rope& content, bool refers_to_earlier) {
  if (path.empty()) throw UsageError("the name of an output file is empty");
  if (std::ranges::any_of(files_, [&](const File& file) { return file.is(path); })) {
    throw UsageError(path + " is named for two outputs");
  }
  check_unprotected(path);
  files_.emplace_back(path, content, refers_to_earlier, sources_);
}

void OutputFiles::protect(const std::string& input, std::string_view role,
                          const std::string& except) {
  protected_.push_back({input, std::string(role), except});
}

void OutputFiles::check_unprotected(const std::string& path) const {
  if (is_stream(path)) return;
  for (const auto& [input, role, except] : protected_) {
    if (path == except || !same_file(input, path)) continue;
    throw UsageError(fmt::format("{} holds {}; name another output", path, role));
  }
}

void OutputFiles::commit() {
  for (const File& file : files_) check_unprotected(file.path());
  // After a power cut, a name may stand for an empty file. That must not be the only copy.
  if (std::ranges::any_of(files_, &File::replaces_source)) {
    for (const File& file : files_) file.flush();
  }
  for (const File& file : files_) file.write_stream();
  const HeldSignals held;
  std::vector<File> files = std::exchange(files_, {});
  try {
    for (File& file : files) file.prepare(files.size() > 1);
    for (File& file : files) file.withdraw_old();
    for (File& file : files) file.place();
  } catch (...) {
    for (File& file : files) file.restore();
    throw;
  }
}

}  // namespace untwist

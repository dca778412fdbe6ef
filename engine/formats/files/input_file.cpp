#include "engine/formats/files/input_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <system_error>

#include "engine/formats/limits.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

SharedBytes read_stream(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) cannot_read(path);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (bytes.size() <= limits::kMaxFileBytes) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) cannot_read(path);
    if (count > 0) bytes.append(block.data(), count);
  }
  return SharedBytes::own(std::move(bytes));
}

}  // namespace

void cannot_read(const std::string& path) {
  throw InputError(path + ": " + std::generic_category().message(errno));
}

SharedBytes SharedBytes::own(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

const Mapping* Mapping::of(const std::shared_ptr<const void>& owner, std::string_view bytes) {
  const auto* mapping = std::get_deleter<Mapping>(owner);
  const std::less_equal<> ordered;
  const bool inside = mapping != nullptr && ordered(mapping->view.begin(), bytes.begin()) &&
                      ordered(bytes.end(), mapping->view.end());
  return inside ? mapping : nullptr;
}

Descriptor Mapping::reopen() const {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  const bool same = file && ::fstat(file.get(), &status) == 0 && status.st_dev == device &&
                    status.st_ino == inode;
  return same ? std::move(file) : Descriptor();
}

void Mapping::operator()(const void* address) const {
  ::munmap(const_cast<void*>(address), view.size());
}

SharedBytes map_file(const std::string& path) {
  // O_NONBLOCK, or opening a pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) cannot_read(path);
  if (S_ISDIR(status.st_mode)) throw InputError(path + ": this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) throw InputError(path + ": this is not a regular file");
  if (status.st_size == 0) return {};
  const auto size = static_cast<std::size_t>(status.st_size);
  const void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) cannot_read(path);
  const std::string_view view(static_cast<const char*>(address), size);
  return {view, {address, Mapping{path, view, status.st_dev, status.st_ino}}};
}

SharedBytes read_model_bytes(const std::string& path,
                             bool (*may_be_larger)(std::string_view bytes)) {
  struct stat status{};
  const bool stream = ::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
  SharedBytes bytes = stream ? read_stream(path) : map_file(path);
  const bool is_exempt = !stream && may_be_larger != nullptr && may_be_larger(bytes.view);
  if (bytes.view.size() > limits::kMaxFileBytes && !is_exempt) {
    throw InputError(path +
                     ": a model's file is limited to 2 GiB; larger weights are external data");
  }
  return bytes;
}

std::uint64_t checksum(const SharedBytes& bytes) {
  constexpr std::size_t kBlock = 1 << 22;
  const Mapping* mapping = Mapping::of(bytes.owner, bytes.view);
  std::uint64_t hash = 0;
  for (std::size_t done = 0; done < bytes.view.size(); done += kBlock) {
    const std::string_view block = bytes.view.substr(done, kBlock);
    hash = XXH3_64bits_withSeed(block.data(), block.size(), hash);
    if (mapping == nullptr) continue;
    const std::size_t into_page = (block.data() - mapping->view.data()) % ::getpagesize();
    ::madvise(const_cast<char*>(block.data() - into_page), block.size() + into_page, MADV_DONTNEED);
  }
  return hash;
}

std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

bool is_within(const std::string& path, const std::string& folder) {
  std::error_code error;
  const auto inner = std::filesystem::canonical(path, error);
  const auto outer = std::filesystem::canonical(folder, error);
  return !outer.empty() && std::ranges::mismatch(outer, inner).in1 == outer.end();
}

void note_source(const std::string& path, Storage& storage) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  storage.sources.push_back({status.st_dev, status.st_ino, status.st_mode, status.st_gid});
}

bool same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace untwist

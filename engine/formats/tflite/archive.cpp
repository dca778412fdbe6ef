#include "engine/formats/tflite/archive.hpp"

#include <algorithm>
#include <cstring>

#include "engine/support/error.hpp"

namespace untwist::tflite {
namespace {

// An archive ends in a directory, with an entry for each file, and a last record that finds it.
constexpr std::size_t kRecordSize = 22, kDirectorySizeAt = 12, kDirectoryPlaceAt = 16,
                      kCommentSizeAt = 20;
constexpr std::size_t kEntrySize = 46, kEntryLengthsAt = 28, kEntryPlaceAt = 42;
constexpr std::size_t kWideLocatorSize = 20;

template <class T>
std::size_t number_at(std::string_view bytes, std::size_t at) {
  T number = 0;
  std::memcpy(&number, bytes.data() + at, sizeof number);
  return number;
}

/// Where the last record starts, or npos. Only a comment of up to 64 KiB follows it.
std::size_t find_record(std::string_view file) {
  for (std::size_t comment = 0; comment <= 0xFFFF && comment + kRecordSize <= file.size();
       ++comment) {
    const std::size_t at = file.size() - comment - kRecordSize;
    if (file.substr(at).starts_with("PK\5\6") &&
        number_at<std::uint16_t>(file, at + kCommentSizeAt) == comment) {
      return at;
    }
  }
  return std::string_view::npos;
}

}  // namespace

bool has_wide_archive(std::string_view file) {
  const std::size_t record = find_record(file);
  return record != std::string_view::npos && record >= kWideLocatorSize &&
         file.substr(record - kWideLocatorSize).starts_with("PK\6\7");
}

void append_with_archive(Rope& out, const SharedBytes& file, std::size_t from) {
  const std::size_t record = find_record(file.view);
  const bool has_record = record != std::string_view::npos;
  const std::size_t directory =
      has_record ? number_at<std::uint32_t>(file.view, record + kDirectoryPlaceAt) : 0;
  const std::size_t size =
      has_record ? number_at<std::uint32_t>(file.view, record + kDirectorySizeAt) : 0;
  // Otherwise the offsets count from the archive's own start, and hold wherever it lies.
  if (!has_record || directory < from || directory + size != record) {
    return out.append(SharedBytes{file.view.substr(from), file.owner});
  }
  std::string end(file.view.substr(directory));
  const auto move = [&](std::size_t at) {
    const std::uint64_t moved =
        out.size() + std::max(number_at<std::uint32_t>(end, at), from) - from;
    if (moved >= 0xFFFF'FFFF) throw OutputError("the model's archive would lie past 4 GiB");
    std::memcpy(end.data() + at, &moved, sizeof(std::uint32_t));
  };
  for (std::size_t at = 0; at + kEntrySize <= size && end.compare(at, 4, "PK\1\2") == 0;) {
    move(at + kEntryPlaceAt);
    std::size_t next = at + kEntrySize;
    // Its name, its extra fields and its comment.
    for (std::size_t k = 0; k < 3; ++k)
      next += number_at<std::uint16_t>(end, at + kEntryLengthsAt + 2 * k);
    at = next;
  }
  move(size + kDirectoryPlaceAt);
  out.append(SharedBytes{file.view.substr(from, directory - from), file.owner});
  out.text() += end;
}

}  // namespace untwist::tflite

#include "engine/formats/files/data_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "engine/formats/onnx/tensor.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

namespace fs = std::filesystem;

/// Runtimes need small tensors, such as shapes, in the model's own file.
constexpr std::size_t kLarge = 1024;

bool reads(const Model& model, const std::string& path) {
  return std::ranges::any_of(model.storage.data_files,
                             [&](const std::string& file) { return same_file(file, path); });
}

/// Whether the file at `path` holds `name`, as a model that refers to that file does.
bool mentions(const std::string& path, std::string_view name) {
  try {
    const SharedBytes file = map_file(path);
    return !file.view.empty() &&
           ::memmem(file.view.data(), file.view.size(), name.data(), name.size()) != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void protect_data(const Model& model, OutputFiles& files) {
  files.derive_from(model.storage.sources);
  for (const std::string& file : model.storage.data_files) {
    files.protect(file, "the input's weights");
  }
}

DataFile::DataFile(const Model& model, std::string model_path, Takes takes)
    : model_(&model), model_path_(std::move(model_path)), takes_(takes) {}

bool DataFile::takes(const Tensor& tensor) const {
  if (takes_ == Takes::none || tensor.bytes.size() < kLarge) return false;
  return takes_ == Takes::all || !tensor.origin || tensor.origin->external;
}

std::uint64_t DataFile::add(const Tensor& tensor) {
  if (name_.empty()) choose_name();
  const auto [entry, is_new] = offsets_.try_emplace({tensor.bytes.data(), tensor.bytes.size()});
  if (is_new) {
    // A page, so that a runtime can map it; less where a page would be mostly padding.
    const std::uint64_t alignment = tensor.bytes.size() < 4096 ? 64 : 4096;
    content_.text().append((alignment - content_.size() % alignment) % alignment, '\0');
    entry->second = content_.size();
    content_.append({as_chars(tensor.bytes), tensor.owner});
  }
  return entry->second;
}

void DataFile::choose_name() {
  if (OutputFiles::is_stream(model_path_)) {
    throw UsageError(model_path_ + " is not a regular file, so it can have no data file beside it");
  }
  const std::string base = fs::path(model_path_).filename();
  for (int attempt = 0;; ++attempt) {
    name_ = attempt == 0 ? base + ".data" : fmt::format("{}.{}.data", base, attempt);
    const std::string path = folder_of(model_path_) + "/" + name_;
    std::error_code ignored;
    replaces_ = fs::exists(fs::symlink_status(path, ignored));
    if (!replaces_ || may_replace(path)) return;
  }
}

bool DataFile::may_replace(const std::string& path) const {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || reads(*model_, path)) return false;
  if (mentions(model_path_, name_)) return true;
  // It is not the data of the model being replaced: that may have been renamed, or deleted.
  for (fs::directory_iterator each(folder_of(path), error), end; !error && each != end;
       each.increment(error)) {
    const fs::path extension = each->path().extension();
    if ((extension == ".onnx" || extension == ".utg") && mentions(each->path(), name_))
      return false;
  }
  // Only the leftover of a deleted model may go. With the model there, whose it is is unknown.
  return !error && !fs::exists(model_path_, error);
}

void DataFile::stage(const Rope& model_content, OutputFiles& files) const {
  protect_data(*model_, files);
  if (!name_.empty()) files.add(folder_of(model_path_) + "/" + name_, content_);
  files.add(model_path_, model_content, replaces_);
}

}  // namespace untwist

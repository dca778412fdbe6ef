// Files that appear whole and together, or not at all.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist {

class Rope;

/// Each file is written with no name, so a kill leaves nothing behind, and commit() names them all:
///
///     OutputFiles files;
///     stage_model(model, "out.onnx", files);
///     files.add("report.json", report);
///     files.commit();
///
/// A path that is a device or a pipe is written to at the commit. A symbolic link is replaced, not
/// followed: its target may be shared, as in a download cache. Failures throw OutputError.
class OutputFiles {
 public:
  OutputFiles();
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  void add(const std::string& path, std::string_view content);
  /// If the file refers to others that were added before it, pass `refers_to_earlier`: its old
  /// version then never stands beside their new ones, even after a kill.
  void add(const std::string& path, const Rope& content, bool refers_to_earlier = false);

  /// Makes it a UsageError to replace the file that `input` leads to, unless by the path `except`.
  /// `role` says what the file is to the user.
  void protect(const std::string& input, std::string_view role, const std::string& except = {});

  /// The files that are added from now on hold what `sources` held. Whoever could not read one of
  /// those cannot read them, and if one of those is replaced, all first reach the disk.
  void derive_from(const std::vector<SourceFile>& sources) { sources_ = sources; }

  /// Puts the files in place, in order, with signals held back. On failure, puts the old ones back.
  void commit();

  /// Whether `path` is a device or a pipe, which has no folder to hold a second file.
  static bool is_stream(const std::string& path);

 private:
  class File;
  struct Protected {
    std::string input, role, except;
  };

  void check_unprotected(const std::string& path) const;

  std::vector<File> files_;
  std::vector<Protected> protected_;
  std::vector<SourceFile> sources_;
};

}  // namespace untwist

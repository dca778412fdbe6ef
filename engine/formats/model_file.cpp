#include "engine/formats/model_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/formats/files/data_file.hpp"
#include "engine/formats/identify.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/formats/tflite/tflite.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

bool is_text(std::string_view bytes, std::string_view /*name*/) {
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  return utf16 || (looks_like_text(bytes) && identify_format(bytes).empty());
}

Model read_text(const SharedBytes& bytes, const std::string& name,
                const std::optional<std::string>& path) {
  try {
    return parse_text_graph(Source(name, bytes.view), path);
  } catch (const InputError& error) {
    if (!name.ends_with(".onnx") || bytes.view.starts_with("untwist graph")) throw;
    // Most likely it was never meant as a text graph, so a caret would only confuse.
    const std::string_view message = error.what();
    throw InputError(fmt::format("{}: this is text, not an ONNX model or a text graph ({})", name,
                                 message.substr(0, message.find('\n'))));
  }
}

void stage_tflite(const Model& model, const std::string& path, OutputFiles& files) {
  protect_data(model, files);
  files.add(path, encode_tflite(model));
}

struct Format {
  /// How the name of an output in this format ends.
  std::string_view extension;
  /// Whether an input is in this format.
  bool (*holds)(std::string_view bytes, std::string_view name);
  Model (*read)(const SharedBytes& bytes, const std::string& name,
                const std::optional<std::string>& path);
  void (*stage)(const Model& model, const std::string& path, OutputFiles& files);
  /// Whether its writer edits Storage::original. It then writes the models that it read, and no
  /// other format does.
  bool edits;
};

/// The first row that fits is taken. ONNX has no signature, so it comes last and fits all.
constexpr std::array kFormats{
    Format{".tflite", is_tflite, parse_tflite, stage_tflite, true},
    Format{".utg", is_text, read_text, stage_text_graph, false},
    Format{".onnx", [](std::string_view, std::string_view) { return true; }, parse_onnx, stage_onnx,
           false},
};

Model read_any(const SharedBytes& bytes, const std::string& name,
               const std::optional<std::string>& path) {
  const auto holds = [&](const Format& format) { return format.holds(bytes.view, name); };
  return std::ranges::find_if(kFormats, holds)->read(bytes, name, path);
}

const Format& format_for(const Model& model, const std::string& path) {
  const bool was_edited = model.storage.original != nullptr;
  const auto names = [&](const Format& format) { return path.ends_with(format.extension); };
  const auto* const named = std::ranges::find_if(kFormats, names);
  if (named == kFormats.end()) return was_edited ? kFormats.front() : kFormats.back();
  if (named->edits == was_edited) return *named;
  throw UsageError(fmt::format(
      "cannot write {}: untwist does not convert between ONNX and TFLite. {}", path,
      was_edited
          ? "Name a .tflite file, or convert with tf2onnx; 'untwist print' shows the model as text"
          : "Convert with onnx2tf, and then optimise its .tflite file"));
}

}  // namespace

Model load_model(const std::string& path) {
  // Its buffers may lie past its flatbuffer.
  const auto may_be_larger = [](std::string_view bytes) { return is_tflite(bytes, ""); };
  return read_any(read_model_bytes(path, may_be_larger), path, path);
}

Model parse_model(std::string bytes) {
  return read_any(SharedBytes::own(std::move(bytes)), "the model", {});
}

std::string serialize_model(const Model& model) {
  return model.storage.original ? encode_tflite(model).flatten() : serialize_onnx(model);
}

void save_model(const Model& model, const std::string& path) {
  OutputFiles files;
  stage_model(model, path, files);
  files.commit();
}

void stage_model(const Model& model, const std::string& path, OutputFiles& files) {
  format_for(model, path).stage(model, path, files);
}

void protect_input(const Model& model, const std::string& input, const std::string& output,
                   OutputFiles& files) {
  protect_data(model, files);
  files.protect(input, "the input", output);
}

}  // namespace untwist

#include "engine/formats/model_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/formats/files/data_file.hpp"
#include "engine/formats/identify.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

bool is_text(std::string_view bytes) {
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  return utf16 || (looks_like_text(bytes) && identify_format(bytes).empty());
}

Model read_text(const SharedBytes& bytes, const std::string& path,
                const std::optional<std::string>&) {
  try {
    return parse_text_graph(Source(path, bytes.view), path);
  } catch (const InputError& error) {
    if (!path.ends_with(".onnx") || bytes.view.starts_with("untwist graph")) throw;
    // Most likely it was never meant as a text graph, so a caret would only confuse.
    const std::string_view message = error.what();
    throw InputError(fmt::format("{}: this is text, not an ONNX model or a text graph ({})", path,
                                 message.substr(0, message.find('\n'))));
  }
}

struct Format {
  /// How the name of an output in this format ends.
  std::string_view extension;
  /// Whether an input is in this format.
  bool (*holds)(std::string_view bytes);
  Model (*read)(const SharedBytes& bytes, const std::string& name,
                const std::optional<std::string>& path);
  void (*stage)(const Model& model, const std::string& path, OutputFiles& files);
};

/// The first row that fits is taken. ONNX has no signature, so it comes last and fits all.
constexpr std::array kFormats{
    Format{".utg", is_text, read_text, stage_text_graph},
    Format{"", [](std::string_view) { return true; }, parse_onnx, stage_onnx},
};

}  // namespace

Model load_model(const std::string& path) {
  const SharedBytes bytes = read_model_bytes(path);
  const auto holds = [&](const Format& format) { return format.holds(bytes.view); };
  return std::ranges::find_if(kFormats, holds)->read(bytes, path, path);
}

void save_model(const Model& model, const std::string& path) {
  OutputFiles files;
  stage_model(model, path, files);
  files.commit();
}

void stage_model(const Model& model, const std::string& path, OutputFiles& files) {
  const auto names = [&](const Format& format) { return path.ends_with(format.extension); };
  std::ranges::find_if(kFormats, names)->stage(model, path, files);
}

void protect_input(const Model& model, const std::string& input, const std::string& output,
                   OutputFiles& files) {
  protect_data(model, files);
  files.protect(input, "the input", output);
}

}  // namespace untwist

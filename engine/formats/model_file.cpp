#include "engine/formats/model_file.hpp"

#include <fmt/core.h>

#include "engine/formats/files/data_file.hpp"
#include "engine/formats/identify.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"

namespace untwist {

Model load_model(const std::string& path) {
  const SharedBytes bytes = read_model_bytes(path);
  const bool utf16 = bytes.view.starts_with("\xFF\xFE") || bytes.view.starts_with("\xFE\xFF");
  if (!utf16 && (!looks_like_text(bytes.view) || !identify_format(bytes.view).empty())) {
    return parse_onnx(bytes, path, path);
  }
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

void save_model(const Model& model, const std::string& path) {
  OutputFiles files;
  stage_model(model, path, files);
  files.commit();
}

void stage_model(const Model& model, const std::string& path, OutputFiles& files) {
  if (path.ends_with(".utg")) return stage_text_graph(model, path, files);
  stage_onnx(model, path, files);
}

void protect_input(const Model& model, const std::string& input, const std::string& output,
                   OutputFiles& files) {
  protect_data(model, files);
  files.protect(input, "the input", output);
}

}  // namespace untwist

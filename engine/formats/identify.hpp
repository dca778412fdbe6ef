// Names the files that people mistake for a model.
#pragma once

#include <string_view>

namespace untwist {

/// What `bytes` plainly are, such as "a GGUF model", or nothing.
std::string_view identify_format(std::string_view bytes);

/// Whether `bytes` begin as text does. No ONNX model does: it has control characters at once.
bool looks_like_text(std::string_view bytes);

}  // namespace untwist

#include "engine/formats/identify.hpp"

#include <algorithm>
#include <array>

namespace untwist {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view format;
};

constexpr std::array kSignatures{
    Signature{0, "version https://git-lfs", "a Git LFS pointer (run 'git lfs pull' for the model)"},
    Signature{0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or a Keras model"},
    Signature{0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint"},
    Signature{0, "\x80\x03", "a Python pickle"},
    Signature{0, "\x80\x04\x95", "a Python pickle"},
    Signature{0, "\x80\x05\x95", "a Python pickle"},
    Signature{0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    Signature{0, "\x93NUMPY", "a NumPy array"},
    Signature{0, "GGUF", "a GGUF model"},
    Signature{0, "\x1F\x8B", "compressed with gzip"},
    Signature{0, "\x28\xB5\x2F\xFD", "compressed with zstd"},
    Signature{0, "\xFD\x37zXZ", "compressed with xz"},
    Signature{0, "\x89PNG", "a PNG image"},
    Signature{0, "\xFF\xD8\xFF", "a JPEG image"},
    Signature{0, "%PDF", "a PDF document"},
    Signature{0, "\177ELF", "a program or a shared library"},
    Signature{0, "ML\xEFR", "MLIR bytecode"},
    Signature{4, "ORTM", "a model in ONNX Runtime's own format"},
    Signature{4, "ET12", "an ExecuTorch program"},
    Signature{4, "\0\0\0\0{\""sv, "a safetensors file, which holds weights and no graph"},
    Signature{257, "ustar\0"sv, "a tar archive"},
    Signature{257, "ustar  \0"sv, "a tar archive"},
};

/// How a text begins, after any white space.
constexpr std::array kOpenings{
    Signature{0, "<!DOCTYPE html", "a web page (perhaps saved in place of a download)"},
    Signature{0, "<!doctype html", "a web page (perhaps saved in place of a download)"},
    Signature{0, "<html", "a web page (perhaps saved in place of a download)"},
    Signature{0, "<?xml", "XML, such as an OpenVINO model"},
    Signature{0, "<", "markup, or ONNX's own text syntax"},
    Signature{0, "{", "JSON"},
    Signature{0, "[", "JSON or TOML"},
    Signature{0, "ir_version:", "protobuf's text format"},
};

}  // namespace

std::string_view identify_format(std::string_view bytes) {
  for (const auto& [offset, signature, format] : kSignatures) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(signature)) return format;
  }
  if (!looks_like_text(bytes)) return {};
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), bytes.size()));
  for (const Signature& opening : kOpenings) {
    if (bytes.starts_with(opening.bytes)) return opening.format;
  }
  return {};
}

bool looks_like_text(std::string_view bytes) {
  const auto is_text = [](unsigned char c) {
    return c >= ' ' || c == '\t' || c == '\n' || c == '\r';
  };
  return !bytes.empty() && std::ranges::all_of(bytes.substr(0, 256), is_text);
}

}  // namespace untwist

// The code of fmt, which Debian ships only as a shared library. With it here, the linker drops
// that.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace untwist::cli {

/// Taking their addresses makes the compiler write the functions out.
struct FmtFunctions {
  std::string (*format)(fmt::string_view, fmt::format_args) = fmt::vformat;
  void (*print)(fmt::string_view, fmt::format_args) = fmt::vprint;
  void (*print_to)(std::FILE*, fmt::string_view, fmt::format_args) = fmt::vprint;
};
extern const FmtFunctions kFmtFunctions{};

}  // namespace untwist::cli

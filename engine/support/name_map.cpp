#include "engine/support/name_map.hpp"

#include <xxhash.h>

namespace untwist {

std::size_t TextHash::operator()(std::string_view text) const {
  return XXH3_64bits(text.data(), text.size());
}

}  // namespace untwist

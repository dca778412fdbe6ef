// A hash table keyed by text.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string_view>

namespace untwist {

struct TextHash {
  using is_avalanching = void;
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const;
};

/// `Text` is std::string or std::string_view. Adding an entry moves the others.
template <class Text, class T>
using NameMap = boost::unordered_flat_map<Text, T, TextHash, std::equal_to<>>;

}  // namespace untwist

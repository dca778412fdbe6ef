// What the readers accept. Each limit is far above real use; docs/safety.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace untwist::limits {

/// Nodes in a model, with those of its bodies and functions.
inline constexpr std::size_t kMaxNodes = 2'000'000;
/// Values in a model, with a capture counted at each level.
inline constexpr std::size_t kMaxValues = 4'000'000;
/// Axes of a tensor.
inline constexpr std::size_t kMaxRank = 64;
/// Bodies inside bodies. It also bounds the recursion of every reader and writer.
inline constexpr std::size_t kMaxNesting = 32;
/// Domains that a model or a function imports.
inline constexpr std::size_t kMaxDomains = 10'000;
/// Bytes of a model's own file: protobuf's limit. External data has none.
inline constexpr std::uint64_t kMaxFileBytes = (std::uint64_t{1} << 31) - 1;
/// Bytes of the tensors that a model describes without holding them: sparse, filled or random.
inline constexpr std::uint64_t kMaxGeneratedBytes = std::uint64_t{1} << 30;
/// How many times over the parts of a .tflite file may be referred to, in bytes for each of the
/// file's.
inline constexpr std::uint64_t kMaxSharing = 16;

}  // namespace untwist::limits

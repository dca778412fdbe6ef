// rearrange() for a whole model's weights.
#pragma once

#include "engine/tensor/tensor.hpp"

namespace untwist {

/// The arguments of rearrange().
struct Rearrangement {
  const Tensor* tensor;
  std::vector<std::int64_t> factors, perm, dims;
};

/// Gives what rearrange() gives, with any number of threads. Its results share large blocks of
/// memory, as the kernel takes longer to hand out small pages than we take to fill them.
class Rearranger {
 public:
  explicit Rearranger(unsigned threads) : threads_(threads) {}

  /// One result for each. The threads share out all of them.
  std::vector<TensorPtr> operator()(std::span<const Rearrangement> all);

 private:
  /// Not zeroed.
  std::shared_ptr<std::byte> allocate(std::size_t size);

  unsigned threads_;
  std::size_t allocated_ = 0;
  /// The newest block, and the part of it that is still free.
  std::shared_ptr<std::byte> block_;
  std::span<std::byte> free_;
};

}  // namespace untwist

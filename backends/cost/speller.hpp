// Finds the real ops that do a movement best on a backend.
//
// The plain way is one Transpose between reshapes. Where that is illegal, or there are times to
// compare, the speller tries the others. Swapping the inner two of four axes, [A,B,C,D] to
// [A,C,B,D], can be:
//
//   - the same Transpose on merged or on split axes, or in one of the orders that a limit lists;
//   - several of a lower rank: [AB,C,D] by 1,0,2, and then [C,A,BD] by 1,0,2;
//   - one of the backend's native ops, such as a depth-to-space;
//   - a Split, the same movement of each slice, and a Concat.
#pragma once

#include <unordered_map>

#include "backends/cost/legality.hpp"
#include "backends/cost/prices.hpp"
#include "rules/reorder/reorder.hpp"

namespace untwist {

/// What speaks against some ops, and what they cost.
struct Assessment {
  Objections objections;
  Price price;
  int ops = 0;

  Assessment& operator+=(const Assessment& other);
};

/// Ops that move the elements once, from the shape `input` to the shape `output`.
struct Pass {
  /// One of the slices along axis 1 of those shapes, which then have rank 3.
  struct Slice {
    std::int64_t size;
    rules::Shuffle shuffle;
  };

  Shape input, output;
  /// It is a Transpose by this order, or the native op with this block, or is done in slices.
  Perm perm;
  const NativeOp* native = nullptr;
  std::int64_t block = 0;
  bool has_inner_blocks = false;
  std::vector<Slice> slices;
};

/// A movement as real ops: these passes, with a Reshape wherever two shapes differ.
struct Spelling {
  std::vector<Pass> passes;
  Assessment assessment;
};

/// `shape`, of rank 3, with `size` along axis 1.
inline Shape slice_of(const Shape& shape, std::int64_t size) { return {shape[0], size, shape[2]}; }

class Speller {
 public:
  /// All arguments must outlive it.
  Speller(const BackendSpec& backend, const rules::Dialect& dialect, const Prices& prices,
          Objective objective);

  /// If no spelling is legal, the plain one.
  Spelling spell(DType dtype, const rules::Shuffle& shuffle, const Shape& from, const Shape& to);
  /// One Transpose, as it is given.
  Assessment assess(DType dtype, const Shape& input, const Perm& perm) const;
  /// How much longer a spelling takes if its operand has other readers too. Some compilers then
  /// copy the tensor to reshape it.
  double time_of_sharing(DType dtype, const Spelling& spelling, const Shape& from,
                         const Shape& to) const;
  /// Whether `fresh` is legal, and better than `old` by more than the error of its time.
  bool is_worth(const Assessment& fresh, const Assessment& old) const;

  /// The node of a native pass, without its tensors.
  Node native_node(const Pass& pass) const;
  const BackendSpec& backend() const { return backend_; }
  const Legality& legality() const { return legality_; }

 private:
  Assessment assess(NodeView view, DType dtype, std::span<const Shape> inputs,
                    std::span<const Shape> outputs) const;
  double time_of_units(DType dtype, const Pass& pass, const Shape& from) const;
  /// Adds the reshapes to a spelling that has only its passes.
  Spelling between(DType dtype, Spelling spelling, const Shape& from, const Shape& to) const;
  bool is_better(const Assessment& a, const Assessment& b) const;
  void keep_better(Spelling& best, Spelling other) const;

  Spelling transpose(DType dtype, Shape input, Perm perm) const;
  /// Each of these gives the best legal passes that it finds, or none.
  const Spelling& in_one_pass(DType dtype, const rules::Shuffle& shuffle);
  const Spelling& in_passes(DType dtype, const rules::Shuffle& shuffle);
  Spelling natively(DType dtype, const rules::Shuffle& shuffle, const Shape& from,
                    const Shape& to) const;
  Spelling in_slices(DType dtype, const rules::Shuffle& shuffle);
  Spelling in_slices(DType dtype, const rules::Shuffle& shuffle, std::size_t factor,
                     std::int64_t count, bool may_nest);
  Spelling whole(DType dtype, const rules::Shuffle& shuffle, const Shape& from, const Shape& to);

  const BackendSpec& backend_;
  const rules::Dialect& dialect_;
  const Prices& prices_;
  Objective objective_;
  Legality legality_;
  std::size_t max_rank_;
  const OpRow *transpose_row_, *reshape_row_;
  /// By element type and shuffle.
  std::unordered_map<std::string, Spelling> single_, several_;
};

}  // namespace untwist

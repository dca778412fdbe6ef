// A backend: what a target accepts and what it charges, read from a TOML file.
// docs/backend-file.md describes the file; legality.hpp and lowering.hpp answer questions about it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/support/source.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// An op's name in a backend file: "Conv", "cortex_m::transpose".
std::string qualified_name(std::string_view domain, std::string_view op);

/// Ops by name: "Conv", "cortex_m::transpose", or "*" for all.
struct OpSet {
  std::vector<std::string> names;

  bool contains(std::string_view domain, std::string_view op) const;
};

/// One order in which some ops may run. An order is spelt for rank 4 and holds at every rank:
/// "HW" stands for all spatial axes.
struct LayoutRule {
  std::string name;
  OpSet ops;
  /// Empty for every rank from 3 up.
  std::vector<std::int64_t> ranks;
  /// If not empty, the rule holds only for a node that works along just these axes.
  std::vector<std::int64_t> axes;
  std::string activations = "NCHW";
  /// Empty for the op's standard order.
  std::string weights;
  /// For a convolution with one input channel in each of several groups. Empty for `weights`.
  std::string depthwise_weights;
  /// Whether weights that are computed at run time must be in that order too.
  bool runtime_weights = true;
  /// Of each such node, in permutes.
  std::int64_t price = 0;
};

enum class Broadcast : std::uint8_t { any, none, equal_rank, one_operand, last_axis };

/// Conditions on the nodes of some ops. Each is about tensors as they lie in memory, and a size
/// that is not known until run time passes.
struct Limit {
  std::string name;
  OpSet ops;
  OpSet except;
  /// A node that breaks a hard limit is an error. One that breaks another runs on the host: it may
  /// stay if the input has it, but is never made.
  bool hard = true;
  /// If set, a permute that breaks the limit is legal, and costs this many permutes.
  std::optional<std::int64_t> price;

  /// It covers only nodes whose first operand has at least this rank, and that work along this
  /// axis.
  std::optional<std::int64_t> from_rank;
  std::optional<std::int64_t> along;

  std::optional<std::int64_t> min_rank;
  std::optional<std::int64_t> max_rank;
  std::vector<DType> dtypes;
  std::optional<std::int64_t> max_elements;
  /// Of any one axis.
  std::optional<std::int64_t> max_size;
  std::optional<std::int64_t> max_batch;
  /// The first operand's axes that are longer than 1.
  std::optional<std::int64_t> max_long_axes;
  /// Of each working axis.
  std::optional<std::int64_t> max_length;
  /// The sizes of one result that are not known until run time.
  std::optional<std::int64_t> max_dynamic;
  /// Of each result's last axis that is longer than 1.
  std::optional<std::int64_t> min_last_size;
  /// Of each working axis, and of the products of the sizes before it and after it.
  std::optional<std::int64_t> max_extent;
  /// Of each product of max(1, rank - 2) sizes.
  std::optional<std::int64_t> max_product;
  /// If not empty, the only set of axes to work along. A negative one counts from the end.
  std::vector<std::int64_t> axes;
  Broadcast broadcast = Broadcast::any;
};

/// An op that counts as a permute of its first operand.
struct PermuteOp {
  std::string domain;
  std::string op;
  /// One that holds the order, or two that each hold one of a pair of axes to swap.
  std::vector<Parameter> parameters;
  /// If not empty, it is emitted only for these.
  std::vector<DType> dtypes;
};

struct BackendSpec {
  std::string name;
  std::string description;
  std::vector<LayoutRule> layouts;
  std::vector<Limit> limits;

  std::vector<PermuteOp> permutes;
  /// Indexes into `permutes`. The first that can express an order is written; failing all,
  /// Transpose is.
  std::vector<std::size_t> emitted;
  /// Of an ordinary permute.
  std::int64_t permute_cost = 1;

  /// The backend's own rows of the op table.
  std::vector<Source> op_rows;
  /// How many of those, from the first, came with untwist.
  std::size_t shipped_op_rows = 0;
  OpSet known{{"*"}};
  OpSet uncrossable;
  /// Ops whose kernel transposes there and back by itself to work along any axis but the last.
  OpSet last_axis;
  /// Ops whose kernel handles all the elements after its axis at a time, and is slow on few.
  OpSet by_rows;
  std::map<std::string, std::int64_t, std::less<>> options;

  /// As those of Backend, the handle that embedders see.
  static BackendSpec load(const std::string& name_or_path);
  static BackendSpec parse(const Source& source);

  /// Whether a permute may cross the op. Always true of transposes and views, and of ops that read
  /// only sizes. An op with an `equivalent` is judged by its own name.
  bool crossable(const OpRow& row) const;

  /// A switch that the rules read; 0 is off. Throws InternalError for any name but these:
  ///   gemm_flags        Gemm's transA and transB exist
  ///   left_weights      the most bytes of float weights that may multiply from the left
  ///   per_head_weights  the most bytes of float weights that may be held head by head
  ///   swap_spatial      a convolution or a pool may run with its spatial axes swapped
  ///   interleave        Concat and Split may work on a factor of an axis
  ///   max_hidden_bytes  the most that a new node's kernel may rearrange by itself
  ///   max_copied_bytes  the largest constant that may be stored twice, or worked out and stored
  ///   tight_units       nothing new may stand right before or after a DequantizeLinear
  std::int64_t option(std::string_view option_name) const;

  /// The domain of its calls: "untwist.nhwc".
  std::string domain() const;
};

/// The files of the shipped backends, in the order of shipped_backends().
std::span<const EmbeddedFile> backend_files();

/// The names of the shipped backends, the default first.
std::vector<std::string> shipped_backends();

/// The name of the shipped backend that suits a model's format: "litert" for a .tflite file.
std::string default_backend(const Model& model);

/// A .tflite model stays one on any target, and any of its ops may end up in LiteRT's own kernels.
/// So there, `backend` gains the limits of the default one, and loses the forms that the format
/// lacks.
BackendSpec fitted_to(const Model& model, BackendSpec backend);

/// The standard rows and the backend's own. Ask BackendSpec::crossable() before crossing one.
OpTable op_table(const BackendSpec& backend);

}  // namespace untwist

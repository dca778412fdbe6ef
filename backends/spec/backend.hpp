// A backend: what a target accepts and what it charges, read from a TOML file.
// docs/backend-file.md describes the file, and backends/cost answers questions about it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cost/measures.hpp"
#include "engine/support/source.hpp"
#include "engine/tensor/blocks.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// Ops by name: "Conv", "cortex_m::transpose", or "*" for all.
struct OpSet {
  std::vector<std::string> names;

  bool contains(std::string_view domain, std::string_view op) const;
};

/// An axis is cut into blocks of `size`, and the place within a block becomes a new last axis.
struct AxisBlock {
  /// 'N', 'C', 'O' or 'I'.
  char letter;
  std::int64_t size;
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
  /// The blocks of each of those three: the "16c" of "NCHW16c".
  std::vector<AxisBlock> activation_blocks, weight_blocks, depthwise_blocks;
  /// Whether weights that are computed at run time must be in that order too.
  bool runtime_weights = true;
  /// Of each such node, in permutes.
  double price = 0;

  bool is_blocked() const {
    return !activation_blocks.empty() || !weight_blocks.empty() || !depthwise_blocks.empty();
  }
};

enum class Broadcast : std::uint8_t { any, none, equal_rank, one_operand, last_axis };

/// What it means for a node of the input to break a limit, from least to most. No new node does.
enum class Penalty : std::uint8_t {
  none,     ///< It breaks none.
  avoided,  ///< It runs as well as any other.
  host,     ///< It is left to the host.
  error,
};

/// Conditions on the nodes of some ops. Each is about tensors as they lie in memory, and a size
/// that is not known until run time passes.
struct Limit {
  std::string name;
  OpSet ops;
  OpSet except;
  bool hard = true;
  bool host = true;
  /// If set, a permute that breaks the limit is legal, and costs this many permutes.
  std::optional<double> price;

  /// It covers only nodes whose first operand has at least this rank, and that work along this
  /// axis.
  std::optional<std::int64_t> from_rank;
  std::optional<std::int64_t> along;
  /// It covers only nodes with a tensor that has several elements before its last three axes.
  bool stacked = false;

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
  /// If not empty, the only orders that a permute may have.
  std::vector<Perm> orders;
  Broadcast broadcast = Broadcast::any;

  /// Whether it bounds the size of a permute, so that slices may help.
  bool bounds_size() const {
    return (max_elements || max_size || max_product) && !price && ops.contains({}, "Transpose");
  }
  Penalty penalty() const {
    return hard ? Penalty::error : host ? Penalty::host : Penalty::avoided;
  }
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

/// An op that does one kind of movement, and may be written in place of a permute.
struct NativeOp {
  /// As the backend's file calls its kind.
  std::string name;
  BlockKind kind = BlockKind::depth_to_space;
  std::string domain;
  std::string op;
  /// The one that holds the size of a block, or the number of groups.
  std::string attribute = "blocksize";
  bool is_channels_last = false;
  /// In permutes.
  double price = 1;
};

/// A price times some measures of a node, each in whole blocks.
struct CostTerm {
  struct Factor {
    double Measures::* measure;
    double block = 1;
  };
  double price = 0;
  std::vector<Factor> factors;
};

/// The cost of a node whose measures keep within `bounds`: the sum of `terms`.
struct CostCase {
  struct Bound {
    double Measures::* measure;
    double least, most;
  };
  std::vector<Bound> bounds;
  std::vector<CostTerm> terms;
};

struct OpCosts {
  std::string name;
  /// It is for these ops, and for those whose rows have these kinds.
  OpSet ops;
  std::vector<OpKind> kinds;
  std::vector<CostCase> cases;
};

/// How long nodes take to run. The first case that fits a node gives its cost.
struct Costs {
  /// Empty if the backend has no costs.
  std::string unit;
  /// The part of an estimate by which it is commonly wrong.
  double error = 0;
  /// The bytes that an f32 element counts as.
  double float_width = 4;
  std::vector<OpCosts> ops;
  /// What a node that is left to the host costs instead.
  CostCase host;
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
  double permute_cost = 1;
  std::vector<NativeOp> natives;
  /// The ops that cut a permute into slices and join them again, in the domain `slicing_domain`.
  /// Empty where that cannot be written.
  std::string slicing_domain, split_op = "Split", concat_op = "Concat";
  Costs costs;

  /// Those that it runs beside the standard ones.
  std::vector<Source> rules;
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

  /// One of the `[options]` in docs/backend-file.md; 0 is off. Throws InternalError for another.
  std::int64_t option(std::string_view option_name) const;

  /// The domain of its calls: "untwist.nhwc".
  std::string domain() const;
  /// The qualified name of each of `permutes`.
  std::vector<std::string> permute_names() const;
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

/// The standard rows, the backend's, and `more`. Ask BackendSpec::crossable() before crossing one.
OpTable op_table(const BackendSpec& backend, std::span<const Source> more = {});

}  // namespace untwist

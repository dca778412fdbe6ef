// Blocked layouts, such as NCHW16c. Such a layout changes a tensor's rank, so no Layout can say it.
// Before the search, a node that has one becomes a call that no rule crosses, between the movements
// that block its operands and unblock its result:
//
//   y = Conv(x, w)   =>   y = unblock(Conv_rank4_NCHW16c_OIHW16i16o(block(x), block(w)))
//
// The search then cancels and moves those as it does any others. Afterwards, each call gets a
// function that undoes the blocks around the standard op.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/tensor/tally.hpp"
#include "library/optimizer/lower/lowering.hpp"
#include "library/optimizer/options.hpp"

namespace untwist {

/// How one tensor lies: its axes in an order, and then the places within some of their blocks.
struct Blocking {
  Perm order;
  /// An axis of the standard tensor, and the size of its blocks.
  std::vector<std::pair<std::int64_t, std::int64_t>> blocks;
};

class BlockedCalls {
 public:
  /// All three must outlive it.
  BlockedCalls(const BackendSpec& backend, const OpTable& table, const Options& options)
      : backend_(backend), table_(table), options_(options) {}

  /// Whether there is anything to do for this model.
  bool applies_to(const Model& model) const;
  /// Keeps the functions of an earlier run from the search, which would take them apart.
  void set_functions_aside(Model& model);
  /// Makes calls of the nodes of a graph and its bodies, and returns the transposes that this puts
  /// on stored weights. Types must have been inferred, and must be inferred again.
  Tally make_calls(Graph& root, const std::vector<Opset>& opsets);
  /// Defines the calls, or writes them out, as the options say.
  void finish(Model& model);

 private:
  /// What the calls of one name stand for.
  struct Form {
    /// It has no attributes. Only whether an input is given counts.
    Node standard;
    /// For each input, and last for the result.
    std::vector<Blocking> tensors;
  };

  std::string domain() const;
  std::optional<Form> form_of(const Graph& graph, const Node& node, const OpRow* row,
                              const LayoutChooser& chooser) const;

  const BackendSpec& backend_;
  const OpTable& table_;
  const Options& options_;
  std::map<std::string, Form> forms_;
  /// Those of an earlier run, and then those that finish() makes.
  std::vector<Function> functions_;
};

}  // namespace untwist

// Walks the graphs of a model, and gives each value its type.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/inference/subject.hpp"

namespace untwist::inference {

/// The tensors of a sequence. A size on which they may differ is kUnknown.
struct Items {
  bool is_empty = false;
  TensorType type;

  friend bool operator==(const Items&, const Items&) = default;
};

/// What is known of a value that passes from one graph to another.
struct Fact {
  TensorType type;
  std::optional<Elements> elements;
  std::optional<Items> items;

  friend bool operator==(const Fact&, const Fact&) = default;
};

/// What holds of a value that is either. A size on which they differ is kUnknown.
Fact join(const Fact& a, const Fact& b);

class Walker {
 public:
  Walker(std::span<Function> functions, SymbolTable& symbols, const OpTable& table);

  /// Infers a graph whose inputs and captures have their types, and then every function.
  void infer(Graph& graph, const std::vector<Opset>& opsets);
  /// Makes infer() look for the sizes that the outermost graph splits, and add them here.
  void find_splits(std::vector<SplitSize>& splits) { splits_ = &splits; }

 private:
  /// One pass over one graph.
  struct Frame {
    Graph& graph;
    const std::vector<Opset>& opsets;
    /// Whether each node runs whenever the model does, so that one which cannot is an error.
    bool always_runs = false;
    /// By ValueId. Null once one of them has been contradicted.
    const std::vector<TensorType>* declared = nullptr;
    bool has_believed = false;
    std::vector<TensorPtr> floats;
    std::unordered_map<ValueId, Items> sequences;

    Fact fact(ValueId value) const;
  };

  struct Callee {
    Function* function;
    /// What holds of the operands of every call so far.
    std::optional<std::vector<Fact>> arguments;
  };

  // walker.cpp: graphs and plain nodes.
  std::vector<Fact> walk(Graph& graph, const std::vector<Opset>& opsets,
                         std::span<const Fact> inputs, std::span<const Fact> captures,
                         bool always_runs = false);
  void start(Frame& frame, std::span<const Fact> inputs, std::span<const Fact> captures);
  void visit(Frame& frame, Node& node);
  void apply(Frame& frame, const Node& node, const OpRow& row);
  void apply_in_layout(Frame& frame, const Node& node, const OpRow& row);
  void assign(Frame& frame, ValueId value, TensorType type);
  void assign(Frame& frame, ValueId value, Fact fact);
  void publish(Graph& graph) const;

  // splits.cpp: symbolic sizes that are cut into factors.
  void note_splits(Graph& graph, const Node& reshape);
  void restore_wholes(Graph& graph) const;

  // flow.cpp: bodies, calls and sequences. Each gives the facts of a node's results.
  std::optional<std::vector<Fact>> follow(Frame& frame, Node& node, const OpRow* row);
  std::vector<Fact> enter(const Frame& frame, Body& body, std::span<const Fact> inputs);
  std::vector<Fact> repeat(const Frame& frame, Body& body, std::vector<Fact>& inputs,
                           std::size_t first_input, std::size_t first_output, std::size_t carried);
  std::vector<Fact> branch(const Frame& frame, Node& node);
  std::vector<Fact> loop(const Frame& frame, Node& node);
  std::vector<Fact> scan(const Frame& frame, Node& node);
  /// A function that has a row may come to be called on other shapes, so it is told none.
  std::vector<Fact> call(const Frame& frame, const Node& node, Callee& callee,
                         bool may_be_reordered);

  const OpTable& table_;
  Sizes sizes_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Callee> callees_;
  /// The types that each graph had before its first pass.
  std::unordered_map<const Graph*, std::vector<TensorType>> declared_;
  std::vector<Graph*> walked_;
  /// The graphs being walked, outermost first.
  std::vector<const Graph*> active_;
  /// The nodes of bodies and functions that may yet be visited with care. Nested loops and calls
  /// could otherwise take exponential time.
  std::int64_t budget_ = 2'000'000;
  bool follows_calls_ = true;
  bool has_missed_a_call_ = false;
  std::vector<TensorType> results_;
  std::vector<SplitSize>* splits_ = nullptr;
};

}  // namespace untwist::inference

// One node that fits its row of the op table: its operands' shapes, and its attributes.
//
// The first operand decides the shapes of the others. Attributes that must fit those are chosen
// here, and all others come from standard.attributes. What does not fit throws InputError.
#pragma once

#include <map>

#include "engine/rewrite/pattern.hpp"
#include "tools/check/graph_maker.hpp"

namespace untwist::check {

/// Each name of `names` is between spaces.
inline bool among(const std::string& op, std::string_view names) {
  return names.find(" " + op + " ") != std::string_view::npos;
}

class NodeMaker : protected GraphMaker {
 public:
  NodeMaker(const NodeMaker&) = delete;
  NodeMaker& operator=(const NodeMaker&) = delete;
  virtual ~NodeMaker() = default;

 protected:
  NodeMaker(std::uint64_t seed, const OpTable& table, const Ints& opsets)
      : GraphMaker(seed, table, opsets), rarity_(pick(Ints{2, 2, 3, 6})) {}

  /// A node in the making.
  struct Call {
    const OpRow* row;
    /// The standard op that it is, or is equivalent to.
    std::string name;
    /// The pattern of each tensor operand; null for one in a run.
    std::vector<const rewrite::Pattern*> wanted;
    /// Whether the pattern allows no attribute but those that it lists.
    bool bare;
    /// The place of each tensor operand that the pattern leaves out, if it says so.
    Ints gaps;
    std::size_t taken = 0;
    std::vector<Known> operands;
    std::map<int, Known> lists;
    Attributes attributes;
    std::size_t results = 1;

    bool has_more() const { return taken < wanted.size(); }
  };

  /// Makes an operand. A null pattern is any tensor. A variable that is still free takes `data`, if
  /// there is any.
  virtual Known term(const rewrite::Pattern* pattern, const Ints& wish, DType dtype,
                     const TensorPtr& data, bool is_first) = 0;

  /// Gives the call its operands and attributes. The first operand is to be about `wish`.
  void fill(Call& call, Ints wish, DType dtype);
  Known take(Call& call, const Ints& wish, DType dtype, const TensorPtr& data = {});

 private:
  /// For an operand that cannot hold just any numbers.
  void take(Call& call, const TensorPtr& data) { take(call, data->dims, data->dtype, data); }
  /// Whether to leave a default. Some graphs leave few, for rules that ask for most of them.
  bool varies(const Call& call) { return !call.bare && chance(rarity_); }
  bool has_attribute(const Call& call, const std::string& name) const;
  std::int64_t flag(Call& call, const std::string& name);
  void add_listed_attributes(Call& call);
  void set(Call& call, const Parameter& parameter, const Ints& values);
  std::int64_t choose_axes(Call& call, const Known& x);
  Ints narrower(const Ints& dims);
  Ints broadcastable(const Ints& dims);
  Ints choose_window(Call& call, const Known& x);

  void fill_along(Call& call, const Known& x);
  void fill_quantise(Call& call, const Known& x);
  void fill_slice(Call& call, const Known& x);
  void fill_product(Call& call, const Known& x);
  void fill_einsum(Call& call, const Known& x);
  void fill_image(Call& call, const Known& x);
  void fill_resize(Call& call, const Known& x);

  int rarity_;
};

}  // namespace untwist::check

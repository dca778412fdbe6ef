// A rule may build an op of a domain that the model does not import. So every domain of the op
// table is imported for the search, and those that the result has no use for are dropped again.
#pragma once

#include <string>
#include <vector>

#include "engine/tensor/op_table.hpp"

namespace untwist::rules {

/// Each domain of the table, at the version of its newest row, or the last that all its rows know.
std::vector<Opset> newest_opsets(const OpTable& table);

class OfferedDomains {
 public:
  /// Each gets its newest version. A function's domain follows the model's version. Says whether a
  /// node is in one of them already, and so has only now got a row.
  bool offer(Model& model, const OpTable& table);
  void withdraw_unused(Model& model) const;

 private:
  /// Those that the model, and then each function, did not import.
  std::vector<std::vector<std::string>> offered_;
};

}  // namespace untwist::rules

#include "rules/language/domains.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "engine/tensor/graphs.hpp"

namespace untwist::rules {
namespace {

std::vector<std::vector<Opset>*> import_lists(Model& model) {
  std::vector<std::vector<Opset>*> lists{&model.opsets};
  for (Function& function : model.functions) lists.push_back(&function.opsets);
  return lists;
}

}  // namespace

std::vector<Opset> newest_opsets(const OpTable& table) {
  std::vector<Opset> opsets;
  for (const OpRow& row : table.rows()) {
    graphs::import_domain(opsets, row.domain, row.since);
    Opset& opset = *std::ranges::find(opsets, row.domain, &Opset::domain);
    opset.version = std::max(opset.version, row.since);
  }
  for (const OpRow& row : table.rows()) {
    Opset& opset = *std::ranges::find(opsets, row.domain, &Opset::domain);
    opset.version = std::min(opset.version, row.newest);
  }
  return opsets;
}

bool OfferedDomains::offer(Model& model, const OpTable& table) {
  const std::vector<Opset> newest = newest_opsets(table);
  bool is_used = false;
  for (const auto& [graph, opsets] : graphs::scopes(model)) {
    for (const Node& node : graph->nodes) {
      is_used |= !node.domain.empty() && opset_version(*opsets, node.domain) == 0 &&
                 opset_version(newest, node.domain) != 0;
    }
  }
  for (std::vector<Opset>* opsets : import_lists(model)) {
    std::vector<std::string>& added = offered_.emplace_back();
    for (const auto& [domain, version] : newest) {
      if (domain.empty() || opset_version(*opsets, domain) != 0) continue;
      const std::int64_t of_model = opset_version(model.opsets, domain);
      opsets->push_back({added.emplace_back(domain), of_model != 0 ? of_model : version});
    }
  }
  return is_used;
}

void OfferedDomains::withdraw_unused(Model& model) const {
  const auto lists = import_lists(model);
  std::map<const std::vector<Opset>*, std::set<std::string_view>> used;
  for (const auto& [graph, opsets] : graphs::scopes(model)) {
    for (const Node& node : graph->nodes) {
      if (!node.domain.empty()) used[opsets].insert(node.domain);
    }
  }
  // The model's turn is last: runtimes inline functions, so it needs what any of them has gained.
  for (std::size_t k = offered_.size(); k-- > 0;) {
    for (const std::string& domain : offered_[k]) {
      if (used[lists[k]].contains(domain)) {
        used[&model.opsets].insert(domain);
      } else {
        std::erase_if(*lists[k], [&](const Opset& opset) { return opset.domain == domain; });
      }
    }
  }
}

}  // namespace untwist::rules

// Reads the `[costs]` of a backend file. docs/costs.md describes them.
#include <limits>

#include "backends/spec/file.hpp"

namespace untwist::spec {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

class CostReader {
 public:
  CostReader(const File& file, const std::function<OpSet(Toml)>& ops) : file_(file), ops_(ops) {}

  void read(Toml table, Costs& costs) const {
    // Costs in another unit cannot be mixed with the inherited ones.
    if (table.is_table() && table.as_table()->contains("unit")) costs = {};
    file_.read_table(
        table, {
                   {"unit", [&](Toml v) { costs.unit = file_.text(v); }},
                   {"error", [&](Toml v) { costs.error = file_.amount(v, 0, 1); }},
                   {"float_width", [&](Toml v) { costs.float_width = file_.amount(v, 1, 8); }},
                   {"host", [&](Toml v) { costs.host = read_case(v); }},
                   {"ops", [&](Toml v) { read_entries(v, costs.ops); }},
               });
    if (costs.unit.empty() && !costs.ops.empty()) {
      file_.fail(table, "the costs have no unit", "add a line such as: unit = \"cycles\"");
    }
  }

 private:
  /// A file's entries come before those that it inherits, and replace one of the same name.
  void read_entries(Toml tables, std::vector<OpCosts>& all) const {
    std::vector<OpCosts> own;
    for (const auto& [key, table] : file_.entries(tables)) {
      OpCosts& entry = own.emplace_back(OpCosts{std::string(key->str())});
      if (const auto old = std::ranges::find(all, entry.name, &OpCosts::name); old != all.end()) {
        entry = {entry.name, old->ops, old->kinds};
        all.erase(old);
      }
      read_entry(*table, entry);
      if (entry.ops.names.empty() && entry.kinds.empty()) {
        file_.fail(*key, fmt::format("'{}' has neither 'ops' nor 'kinds'", entry.name),
                   "add a line such as: ops = [\"MatMul\"]");
      }
    }
    all.insert(all.begin(), std::move_iterator(own.begin()), std::move_iterator(own.end()));
  }

  void read_entry(Toml table, OpCosts& entry) const {
    CostCase own;
    for (const auto& [key, value] : file_.entries(table)) {
      if (key->str() == "ops") {
        entry.ops = ops_(*value);
      } else if (key->str() == "kinds") {
        entry.kinds = File::list(*value, [&](Toml each) { return kind(each); });
      } else if (key->str() == "cases") {
        entry.cases = File::list(*value, [&](Toml each) { return read_case(each); });
      } else {
        read_part(*key, *value, own);
      }
    }
    if (!own.terms.empty() || entry.cases.empty()) entry.cases.push_back(std::move(own));
  }

  OpKind kind(Toml value) const {
    const Names names(kind_names().begin(), kind_names().end());
    return static_cast<OpKind>(file_.choice(value, "kind", names));
  }

  CostCase read_case(Toml table) const {
    CostCase found;
    for (const auto& [key, value] : file_.entries(table)) read_part(*key, *value, found);
    return found;
  }

  void read_part(const toml::key& key, Toml value, CostCase& to) const {
    constexpr double kAny = std::numeric_limits<double>::infinity();
    if (key.str() != "at_most" && key.str() != "at_least") {
      to.terms.push_back({0, factors(key)});
      to.terms.back().price = file_.amount(value);
      return;
    }
    for (const auto& [name, number] : file_.entries(value)) {
      CostCase::Bound bound{measure(*name, name->str()), 0, kAny};
      (key.str() == "at_most" ? bound.most : bound.least) = file_.amount(*number);
      to.bounds.push_back(bound);
    }
  }

  /// "each", or a product such as "in2 * in1/16".
  std::vector<CostTerm::Factor> factors(const toml::key& key) const {
    std::vector<CostTerm::Factor> found;
    if (key.str() == "each") return found;
    std::string_view rest = key.str();
    do {
      std::string_view block = take_until(rest, '*');
      const bool has_block = block.find('/') != std::string_view::npos;
      CostTerm::Factor factor{measure(key, trimmed(take_until(block, '/')))};
      const std::uint32_t size = to_number<std::uint32_t>(trimmed(block)).value_or(0);
      if (has_block && size == 0) {
        file_.fail(key, "a block is a whole number from 1 up", "as in \"in2 * in1/16\"");
      }
      if (has_block) factor.block = size;
      found.push_back(factor);
    } while (!rest.empty());
    return found;
  }

  double Measures::* measure(const toml::key& at, std::string_view name) const {
    const auto found = std::ranges::find(measure_names(), name, &MeasureName::name);
    if (found != measure_names().end()) return found->member;
    Names known{"each", "at_most", "at_least", "ops", "kinds", "cases"};
    for (const MeasureName& each : measure_names()) known.emplace_back(each.name);
    file_.fail(at, fmt::format("unknown measure '{}'", name), suggest_or_list(name, known));
  }

  const File& file_;
  const std::function<OpSet(Toml)>& ops_;
};

}  // namespace

void read_costs(const File& file, Toml table, const std::function<OpSet(Toml)>& ops, Costs& costs) {
  CostReader(file, ops).read(table, costs);
}

}  // namespace untwist::spec

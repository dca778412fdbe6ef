// untwist backends: lists the shipped backends, or describes one.
#include <fmt/format.h>

#include <array>

#include "backends/spec/backend.hpp"
#include "engine/support/error.hpp"
#include "tools/commands/command.hpp"

namespace untwist::cli {
namespace {

using Phrases = std::vector<std::string>;

template <class Item>
std::string join(const std::vector<Item>& items) {
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string spell(const std::vector<DType>& dtypes) {
  Phrases names;
  for (const DType dtype : dtypes) names.emplace_back(dtype_name(dtype));
  return join(names);
}

std::string spell(const OpSet& ops) {
  if (ops.names.empty()) return "none";
  return ops.contains({}, "*") ? "all ops" : join(ops.names);
}

std::string summary(const LayoutRule& rule) {
  const auto with = [](std::string order, const std::vector<AxisBlock>& blocks) {
    for (const auto& [letter, size] : blocks)
      order += fmt::format("{}{:c}", size, letter - 'A' + 'a');
    return order;
  };
  Phrases parts{with(rule.activations, rule.activation_blocks)};
  if (!rule.weights.empty()) {
    parts.push_back((rule.runtime_weights ? "weights " : "stored weights ") +
                    with(rule.weights, rule.weight_blocks));
  }
  if (!rule.depthwise_weights.empty())
    parts.push_back("depthwise " + with(rule.depthwise_weights, rule.depthwise_blocks));
  if (!rule.ranks.empty()) parts.push_back("at rank " + join(rule.ranks));
  if (!rule.axes.empty()) parts.push_back("along axes " + join(rule.axes));
  if (rule.price != 0) parts.push_back(fmt::format("price {}", rule.price));
  return join(parts);
}

std::string summary(const Limit& limit) {
  constexpr std::array kBroadcasts{"", "no broadcast", "operands of equal rank",
                                   "one operand may broadcast",
                                   "only a vector along the last axis may broadcast"};
  Phrases parts;
  const auto bound = [&](const char* what, const std::optional<std::int64_t>& number) {
    if (number) parts.push_back(fmt::format("{} {}", what, *number));
  };
  bound("from rank", limit.from_rank);
  bound("when along axis", limit.along);
  if (limit.stacked) parts.emplace_back("when stacked");
  bound("axes longer than 1 at most", limit.max_long_axes);
  bound("length of its axes at most", limit.max_length);
  bound("rank at least", limit.min_rank);
  bound("rank at most", limit.max_rank);
  bound("elements at most", limit.max_elements);
  bound("each size at most", limit.max_size);
  bound("batch at most", limit.max_batch);
  bound("a result's dynamic sizes at most", limit.max_dynamic);
  bound("a result's last size at least", limit.min_last_size);
  bound("extents before, along and after its axes at most", limit.max_extent);
  bound("products of rank - 2 sizes at most", limit.max_product);
  if (!limit.dtypes.empty()) parts.push_back(spell(limit.dtypes));
  if (!limit.axes.empty()) parts.push_back("only along axes " + join(limit.axes));
  for (const Perm& order : limit.orders) parts.push_back("order [" + join(order) + "]");
  if (limit.broadcast != Broadcast::any) {
    parts.emplace_back(kBroadcasts[static_cast<std::size_t>(limit.broadcast)]);
  }
  if (limit.price) return fmt::format("{}; else it costs {} permutes", join(parts), *limit.price);
  return join(parts) + (limit.hard   ? "; else an error"
                        : limit.host ? "; else left to the host"
                                     : "; else never made anew");
}

void print_permutes(const BackendSpec& backend) {
  const Phrases names = backend.permute_names();
  fmt::print("\nPermutes\n  read: Transpose{}{}\n", backend.permutes.empty() ? "" : ", ",
             join(names));
  Phrases written;
  for (const std::size_t index : backend.emitted) {
    const std::vector<DType>& dtypes = backend.permutes[index].dtypes;
    written.push_back(names[index] + (dtypes.empty() ? "" : " for " + spell(dtypes)));
  }
  written.emplace_back(written.empty() ? "Transpose" : "else Transpose");
  fmt::print("  written: {}\n  cost: {}\n", join(written), backend.permute_cost);
  for (const NativeOp& native : backend.natives) {
    fmt::print("  {}: {}, price {}\n", native.name, qualified_name(native.domain, native.op),
               native.price);
  }
}

void print_costs(const Costs& costs) {
  if (costs.unit.empty()) return;
  fmt::print("\nCosts (in {}, with an error of {})\n", costs.unit, costs.error);
  for (const OpCosts& entry : costs.ops) {
    Phrases covered = entry.ops.names;
    for (const OpKind kind : entry.kinds)
      covered.push_back(fmt::format("kind {}", kind_name(kind)));
    fmt::print("  {}: {} case{}\n    for {}\n", entry.name, entry.cases.size(),
               entry.cases.size() == 1 ? "" : "s", join(covered));
  }
}

void describe(const BackendSpec& backend) {
  fmt::print("{}: {}\n\nLayouts (calls are in the domain {})\n", backend.name,
             backend.description.empty() ? "no description" : backend.description,
             backend.domain());
  for (const LayoutRule& rule : backend.layouts) {
    fmt::print("  {}: {}\n    for {}\n", rule.name, summary(rule), spell(rule.ops));
  }
  if (backend.layouts.empty()) fmt::print("  every op runs in its standard order\n");
  print_permutes(backend);
  fmt::print("\nLimits\n{}", backend.limits.empty() ? "  none\n" : "");
  for (const Limit& limit : backend.limits) {
    fmt::print("  {}: {}\n    for {}{}\n", limit.name, summary(limit), spell(limit.ops),
               limit.except.names.empty() ? "" : " except " + spell(limit.except));
  }
  print_costs(backend.costs);
  fmt::print("\nOps\n  known: {}\n  uncrossable: {}\n  last_axis: {}\n  by_rows: {}\n\nOptions\n",
             spell(backend.known), spell(backend.uncrossable), spell(backend.last_axis),
             spell(backend.by_rows));
  for (const auto& [name, value] : backend.options) fmt::print("  {} = {}\n", name, value);
}

void print_file(const std::string& name) {
  for (const EmbeddedFile& file : backend_files()) {
    if (file.name == name + ".toml") return fmt::print("{}", file.text);
  }
  throw UsageError("--toml needs the name of a shipped backend: " + join(shipped_backends()));
}

int run_backends(const Arguments& arguments) {
  if (arguments.has("--toml")) {
    print_file(arguments.text("BACKEND"));
  } else if (arguments.has("BACKEND")) {
    describe(BackendSpec::load(arguments.text("BACKEND")));
  } else {
    for (const std::string& name : shipped_backends()) {
      fmt::print("{:<12} {}\n", name, BackendSpec::load(name).description);
    }
  }
  return kSuccess;
}

}  // namespace

Command backends_command() {
  return {"backends",
          "List the shipped backends, or check and describe one",
          {{"BACKEND", "", "A shipped backend's name, or a backend file"},
           {"--toml", "", "Print a shipped backend's file, to start your own from"}},
          run_backends};
}

}  // namespace untwist::cli

#include "library/optimizer/report/report.hpp"

#include <fmt/core.h>

#include "engine/support/json.hpp"

namespace untwist {
namespace {

constexpr int kFormatVersion = 1;

Json to_json(const Tally& tally) {
  return {{"transposes", tally.transposes}, {"bytes", json_number(tally.bytes)}};
}

std::string verdict(const Report& report) {
  if (report.optimal) return "optimal";
  std::string limits;
  for (const std::string& name : report.stopped_by) limits += (limits.empty() ? "" : ", ") + name;
  const bool bytes = report.objective == Objective::bytes;
  std::string text = fmt::format(
      "not proved optimal: reached the limit on {}; lower bound {}", limits,
      bytes ? format_bytes(report.lower_bound) : fmt::format("{:.0f}", report.lower_bound));
  if (!report.fastest_growing_rule.empty()) {
    text += fmt::format("; rule '{}' made the most nodes", report.fastest_growing_rule);
  }
  return text;
}

}  // namespace

std::string to_json(const Report& report) {
  Json json{
      {"format", kFormatVersion},
      {"backend", report.backend},
      {"objective", report.objective == Objective::count ? "count" : "bytes"},
      {"before", to_json(report.before)},
      {"after", to_json(report.after)},
      {"optimal", report.optimal},
      {"lower_bound", json_number(report.lower_bound)},
      {"stopped_by", report.stopped_by},
      {"fastest_growing_rule", report.fastest_growing_rule},
      {"seconds", report.seconds},
      {"egraph",
       {{"nodes", report.nodes}, {"classes", report.classes}, {"iterations", report.iterations}}},
      {"boundaries", Json::array()},
      {"host_nodes", report.host_nodes},
      {"on_trust", report.on_trust},
      {"remaining", Json::array()},
      {"rules", Json::array()},
  };
  for (const BoundaryReport& each : report.boundaries) {
    json["boundaries"].push_back(
        {{"side", each.is_input ? "input" : "output"}, {"name", each.name}, {"perm", each.perm}});
  }
  for (const Remaining& each : report.remaining) {
    json["remaining"].push_back({{"tensor", each.tensor},
                                 {"type", each.type},
                                 {"perm", each.perm},
                                 {"bytes", json_number(each.bytes)},
                                 {"producer", each.producer},
                                 {"consumer", each.consumer}});
  }
  for (const RuleReport& each : report.rules) {
    json["rules"].push_back({{"name", each.name},
                             {"matches", each.matches},
                             {"new_nodes", each.new_nodes},
                             {"seconds", each.seconds}});
  }
  return json_text(json, 2);
}

std::string summary(const Report& report) {
  std::string text =
      fmt::format("transposes   {} -> {}  ({})\nbytes moved  {} -> {}\n", report.before.transposes,
                  report.after.transposes, verdict(report), format_bytes(report.before.bytes),
                  format_bytes(report.after.bytes));
  for (const BoundaryReport& each : report.boundaries) {
    std::string order;
    for (const std::int64_t axis : each.perm) order += fmt::format(",{}", axis);
    text += fmt::format("{:13}'{}' is now in the order {}\n", each.is_input ? "input" : "output",
                        each.name, order.substr(1));
  }
  if (!report.host_nodes.empty()) {
    text += fmt::format("on the host  {} nodes, such as {}\n", report.host_nodes.size(),
                        report.host_nodes.front());
  }
  for (const std::string& line : report.on_trust) text += fmt::format("on trust     {}\n", line);
  return text + fmt::format("time         {:.1f} ms\n", report.seconds * 1000);
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  const char* unit = "KMGTP";
  for (; bytes >= 1024 * 1024 && unit[1] != 0; ++unit) bytes /= 1024;
  return fmt::format("{:.1f} {}iB", bytes / 1024, *unit);
}

}  // namespace untwist

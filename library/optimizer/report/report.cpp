#include "library/optimizer/report/report.hpp"

#include <fmt/format.h>

#include "engine/support/json.hpp"

namespace untwist {
namespace {

constexpr int kFormatVersion = 1;

Json side_of(const Report& report, const Tally& tally, double Change::* side, std::size_t on_host) {
  Json json{{"transposes", tally.transposes},
            {"bytes", json_number(tally.bytes)},
            {"peak_bytes", json_number(report.peak_bytes.*side)},
            {"on_host", on_host}};
  if (report.cost) json["cost"] = json_number((*report.cost).*side);
  return json;
}

/// The estimate, and the transposes that have the largest shares of it.
std::string cost_lines(const Report& report) {
  constexpr std::size_t kShown = 3;
  const auto& [before, after, unit] = *report.cost;
  std::string text = fmt::format("estimate     {} -> {}{}{}\n", format_cost(before),
                                 format_cost(after), unit.empty() ? "" : " ", unit);
  for (std::size_t k = 0; k < std::min(kShown, report.remaining.size()) && after > 0; ++k) {
    const Remaining& each = report.remaining[k];
    text += fmt::format("{:13}{:.1f}% for {} by {}\n", k == 0 ? "dearest" : "",
                        100 * each.cost / after, each.type, fmt::join(each.perm, ","));
  }
  return text;
}

std::string verdict(const Report& report) {
  if (report.optimal) return "optimal";
  const bool bytes = report.objective == Objective::bytes;
  std::string text =
      fmt::format("not proved optimal: reached the limit on {}; lower bound {}",
                  fmt::join(report.stopped_by, ", "),
                  bytes ? format_bytes(report.lower_bound) : format_cost(report.lower_bound));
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
      {"objective", kObjectiveNames[static_cast<std::size_t>(report.objective)]},
      {"before", side_of(report, report.before, &Change::before, report.host_nodes_before)},
      {"after", side_of(report, report.after, &Change::after, report.host_nodes.size())},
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
  if (report.cost) json["unit"] = report.cost->unit;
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
    if (report.cost) json["remaining"].back()["cost"] = json_number(each.cost);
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
  if (report.cost) text += cost_lines(report);
  if (const Change& peak = report.peak_bytes; report.cost || peak.after > peak.before) {
    text +=
        fmt::format("peak memory  {} -> {}\n", format_bytes(peak.before), format_bytes(peak.after));
  }
  for (const BoundaryReport& each : report.boundaries) {
    text += fmt::format("{:13}'{}' is now in the order {}\n", each.is_input ? "input" : "output",
                        each.name, fmt::join(each.perm, ","));
  }
  if (const auto& left = report.host_nodes; !left.empty() || report.host_nodes_before > 0) {
    text += fmt::format("on the host  {} -> {} nodes{}\n", report.host_nodes_before, left.size(),
                        left.empty() ? "" : ", such as " + left.front());
  }
  for (const std::string& line : report.on_trust) text += fmt::format("on trust     {}\n", line);
  return text + fmt::format("time         {:.1f} ms\n", report.seconds * 1000);
}

std::string format_cost(double cost) {
  if (cost < 1000) return fmt::format("{:.4g}", cost);
  return fmt::format("{}",
                     fmt::group_digits(static_cast<std::uint64_t>(std::min(cost + 0.5, 1e19))));
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  const char* unit = "KMGTP";
  for (; bytes >= 1024 * 1024 && unit[1] != 0; ++unit) bytes /= 1024;
  return fmt::format("{:.1f} {}iB", bytes / 1024, *unit);
}

}  // namespace untwist

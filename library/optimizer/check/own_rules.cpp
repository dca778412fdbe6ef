#include "library/optimizer/check/own_rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "library/optimizer/check/excerpt.hpp"
#include "library/optimizer/check/shrink.hpp"
#include "rules/language/standard.hpp"

namespace untwist::check {
namespace {

using egraph::NodeId;

/// The rows of one of the caller's files.
struct OwnRows {
  std::string file;
  OpTable table;
};

bool is_standard(const rewrite::Rule& rule) {
  return std::ranges::any_of(standard_rule_files(), [&](const EmbeddedFile& file) {
    return file.text.find(rule.text + "\n") != std::string_view::npos;
  });
}

class OwnRulesCheck {
 public:
  OwnRulesCheck(Job& job, const Model& model, std::vector<OwnRows> rows)
      : job_(job), model_(model), rows_(std::move(rows)), table_(table_for_values(job.table)) {}

  void operator()(GraphOptimizer& optimizer) {
    const rules::TensorEGraph& tensors = optimizer.tensors();
    bool has_own_ops = false;
    for (const NodeId node : optimizer.imported().nodes) {
      if (own_row(tensors, {node}).empty()) continue;
      has_own_ops = true;
      if (is_unseen(tensors, {node}, kRowAlone)) check_types(tensors, node);
    }
    const auto rules = optimizer.runner().rules();
    for (std::size_t k = 0; k < rules.size(); ++k) {
      const bool is_own = !is_standard(rules[k]);
      if (optimizer.runner().profile()[k].merges == 0 || !(is_own || has_own_ops)) continue;
      const std::string name = fmt::format("{}: rule '{}'", rules[k].place, rules[k].name);
      const auto excerpts = find_excerpts(tensors.graph(), rules[k].left, kMostMatches);
      for (const Excerpt& excerpt : excerpts) {
        const std::string subject = is_own ? name : own_row(tensors, excerpt);
        if (subject.empty() || !is_unseen(tensors, excerpt, k)) continue;
        check(tensors, excerpt, k, subject);
        if (excerpts.size() == kMostMatches) trust(subject, "it has too many matches to try all");
      }
      if (is_own && !confirmed_.contains(k)) trust(name, "it applies only within the whole model");
    }
  }

 private:
  static constexpr std::size_t kRowAlone = ~std::size_t{0};
  /// Of one rule. Rules that never saturate leave far more matches than e-nodes.
  static constexpr std::size_t kMostMatches = 100'000;
  /// Past this many excerpts of a rule, those that differ only in their sizes count as seen.
  static constexpr std::size_t kEverySize = 64;
  /// An excerpt with no more elements than this is tried on every kind of data.
  static constexpr std::int64_t kEveryKind = 10'000;

  /// "FILE: the row for OP", if one of the nodes has an own row that lets permutes through.
  std::string own_row(const rules::TensorEGraph& tensors, const Excerpt& excerpt) const {
    for (const NodeId node : excerpt) {
      const rules::SiteId site = tensors.site_of(node);
      const OpRow* row = site == rules::kNoSite ? nullptr : tensors.site(site).row;
      if (row == nullptr || row->kind == OpKind::wall) continue;
      for (auto own = rows_.rbegin(); own != rows_.rend(); ++own) {
        const OpRow* same = own->table.find(row->domain, row->name, row->since, row->operands);
        if (same == nullptr || same->since != row->since) continue;
        return fmt::format("{}: the row for {}", own->file, qualified_name(row->domain, row->name));
      }
    }
    return {};
  }

  bool is_unseen(const rules::TensorEGraph& tensors, const Excerpt& excerpt, std::size_t rule) {
    const egraph::EGraph& graph = tensors.graph();
    std::string key = std::to_string(rule);
    std::string sizes;
    for (const NodeId node : excerpt) {
      key += tensors.language().op(graph.op(node)).name;
      if (const rules::SiteId site = tensors.site_of(node); site != rules::kNoSite) {
        key += tensors.site(site).operation.attribute_key();
      } else if (graph.op(node) == tensors.ops().permute) {
        const auto& perm = tensors.moves()[graph.attr(node)].shuffle.perm;
        key.append(perm.begin(), perm.end());
      }
      for (const egraph::ClassId operand : graph.children(node)) {
        const TensorType type = tensors.type(operand);
        rules::append_key(key, type.dtype);
        key += std::to_string(type.shape ? std::ssize(*type.shape) : -1);
        sizes += to_string(type, tensors.symbols());
        rules::append_key(sizes,
                          reinterpret_cast<std::uintptr_t>(tensors.stored_data(operand).get()));
      }
    }
    const bool is_new_kind = seen_.insert(key).second;
    const bool is_new_size = tried_[rule] < kEverySize && seen_.insert(key + sizes).second;
    tried_[rule] += is_new_kind || is_new_size ? 1 : 0;
    return is_new_kind || is_new_size;
  }

  void trust(const std::string& subject, const std::string& reason) {
    if (trusted_.insert(subject).second) job_.report.on_trust.push_back(subject + ", as " + reason);
  }

  /// Calls `attempt(case)` on an excerpt with one kind of data after another. It says why that
  /// proved nothing, or nothing. If every attempt proves nothing, the subject is taken on trust.
  template <class Attempt>
  void try_data(const rules::TensorEGraph& tensors, const Excerpt& excerpt,
                const std::string& subject, Attempt attempt) {
    std::string obstacle;
    bool has_run = false;
    for (int seed = 0; seed < 2 * kDataKinds; ++seed) {
      job_.show_progress(tensors.graph().node_count());
      if (has_run && seed == kDataKinds) return;
      Case given;
      try {
        // Symbolic sizes start small. A window may not fit those.
        given = with_inputs(model_of(excerpt, tensors, seed < kDataKinds ? 1 : 8), seed);
      } catch (const InputError& error) {
        obstacle = error.what();
        break;
      }
      const auto is_call = [](const Node& node) { return !node.domain.empty(); };
      if (std::ranges::any_of(given.model.graph.nodes, is_call))
        given.model.functions = model_.functions;
      const std::string reason = attempt(given);
      has_run |= reason.empty();
      if (!reason.empty()) obstacle = reason;
      const auto is_large = [](const GraphValue& value) {
        return byte_size(value.type) > 4 * kEveryKind;
      };
      if (has_run && std::ranges::any_of(given.model.graph.values, is_large)) return;
      if (reason.starts_with("the interpreter cannot")) break;
    }
    if (!has_run) trust(subject, obstacle);
  }

  void check(const rules::TensorEGraph& tensors, const Excerpt& excerpt, std::size_t rule,
             const std::string& subject) {
    Setting setting{&job_.backend, job_.rule_files, job_.options.ops, std::vector<bool>(rule + 1),
                    job_.options.functions};
    setting.enabled[rule] = true;
    try_data(tensors, excerpt, subject, [&](const Case& given) -> std::string {
      Outcome outcome;
      try {
        outcome = run_trial(given, setting);
      } catch (const InputError& error) {
        return error.what();
      }
      if (outcome.confirmed[rule] > 0) confirmed_.insert(rule);
      if (!outcome.finding) return {};
      if (!outcome.finding->refutes) return outcome.finding->reason;
      throw InputError(fmt::format("{} is false on a node of this model. A counterexample:\n{}",
                                   subject, shrink(given, setting, rule).text));
    });
  }

  /// A row also says what shapes the op gives, which the result may come to rely on.
  void check_types(const rules::TensorEGraph& tensors, NodeId node) {
    const std::string subject = own_row(tensors, {node});
    try_data(tensors, {node}, subject, [&](Case given) -> std::string {
      Model& model = given.model;
      const Node& op = model.graph.nodes.back();
      if (model.functions.empty() && !can_evaluate(op, model.opsets, table_)) {
        return fmt::format("the interpreter cannot run '{}'", qualified_name(op.domain, op.op));
      }
      std::vector<TensorPtr> results;
      try {
        results = run(model, given.inputs, table_);
        infer_types(model, job_.table);
      } catch (const InputError& error) {
        return error.what();
      }
      for (std::size_t k = 0; k < results.size(); ++k) {
        const TensorType& said = model.graph.values[model.graph.outputs[k]].type;
        const TensorType found = TensorType::of(*results[k]);
        if (!contradict(said, found)) continue;
        throw InputError(fmt::format("{} is false on a node of this model: it gives {}, not {}",
                                     subject, to_string(found, model.symbols),
                                     to_string(said, model.symbols)));
      }
      return {};
    });
  }

  Job& job_;
  const Model& model_;
  std::vector<OwnRows> rows_;
  OpTable table_;
  std::set<std::string> seen_, trusted_;
  /// By rule: how many excerpts were tried, and whether both sides were equal on any.
  std::map<std::size_t, std::size_t> tried_;
  std::set<std::size_t> confirmed_;
};

}  // namespace

std::function<void(GraphOptimizer&)> own_rules_check(Job& job, const Model& model) {
  const Options& options = job.options;
  // The ops of a graph that a framework traced are not the interpreter's.
  if (!options.infer_types) return {};
  std::vector<OwnRows> rows;
  const auto add = [&](const Source& source) {
    rows.emplace_back(OwnRows{source.name()}).table.load(source);
  };
  std::ranges::for_each(std::span(job.backend.op_rows).subspan(job.backend.shipped_op_rows), add);
  std::ranges::for_each(options.ops, add);
  if (rows.empty() && !options.rules && options.extra_rules.empty() && job.backend.rules.empty())
    return {};
  return OwnRulesCheck(job, model, std::move(rows));
}

}  // namespace untwist::check

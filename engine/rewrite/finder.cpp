#include "engine/rewrite/finder.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "engine/rewrite/stopwatch.hpp"

namespace untwist::rewrite {
namespace {

/// With fewer changed nodes than this, starting a thread costs more than it saves.
constexpr std::size_t kLeastForThreads = 2048;
constexpr std::size_t kNodesInTask = 256;
/// How often a caller that has run out of tasks looks at the limits.
constexpr std::chrono::milliseconds kWaitBetweenChecks{10};

/// Thrown in a helper whose results are no longer wanted.
struct Abandoned {};

/// False if no changed node has the neighbours that a plan's first step needs.
bool may_start(const Join& start, const MatchIndex& index) {
  Surroundings around = index.around_changed(start.atom.selector);
  // After a run, a fixed child may be at either place.
  if (start.atom.run_count > 0) around.of[1] = around.of[2] = around.of[1] | around.of[2];
  return around.meets(start.needs);
}

}  // namespace

Finder::Worker::Worker(std::function<void()> checkpoint)
    : matcher_([this, checkpoint = std::move(checkpoint)] {
        sift();
        checkpoint();
      }) {}

void Finder::Worker::begin(const Request& request, std::size_t rule, Pending& pending) {
  const CompiledRule& compiled = request.rules[rule];
  graph_ = &request.graph;
  // In a graph that fits the cache, applying a match costs no more than checking it first.
  const bool is_large = request.graph.node_id_count() > Recipe::kLargestCached;
  recipe_ = compiled.recipe && request.may_drop && is_large ? &*compiled.recipe : nullptr;
  pending_ = &pending;
  width_ = compiled.program.row_for(request.graph).size();
  sifted_ = matched_words_ = 0;
  matcher_.aim(request.graph, request.index, compiled.program, pending[Need::All]);
}

void Finder::Worker::run(const Task& task) {
  if (task.nodes.empty()) {
    matcher_.search_wide_uses(*task.plan);
  } else {
    matcher_.search(*task.plan, task.nodes, task.plan->front().excluded == 0);
  }
}

std::size_t Finder::Worker::end() {
  sift();
  return matched_words_ == 0 ? 0 : matched_words_ / width_;
}

void Finder::Worker::sift() {
  const Rows& rows = (*pending_)[Need::All];
  if (rows.size() == sifted_) return;
  matched_words_ += rows.size() - sifted_;
  if (recipe_ != nullptr) recipe_->sift(*graph_, *pending_, sifted_, scratch_);
  sifted_ = rows.size();
}

template <class Visit>
void Finder::for_each_task(const Request& request, std::size_t rule, const Visit& visit) {
  const CompiledRule& compiled = request.rules[rule];
  const MatchIndex& index = request.index;
  if (!compiled.enabled || !index.may_hold(compiled.program.selectors)) return;
  const Program& program = compiled.program;
  const bool has_choice = index.knows_older() && !program.plans_from_root.empty();
  const std::span<const NodeId> roots = index.older(program.plans[0][0].atom.selector);
  for (std::size_t k = 0; k < program.plans.size(); ++k) {
    const JoinOrder& plan = program.plans[k];
    const std::span<const NodeId> changed = index.changed(plan[0].atom.selector);
    if (!changed.empty() && may_start(plan[0], index)) {
      if (k == 0 || !has_choice || changed.size() < roots.size()) {
        visit(Task{rule, &plan, changed});
      } else if (!roots.empty()) {
        visit(Task{rule, &program.plans_from_root[k - 1], roots});
      }
    }
    if (index.is_all_new()) break;  // The other plans want an unchanged root.
    if (!index.changed_wide_uses().empty()) visit(Task{rule, &plan, {}});
  }
}

/// The threads of one iteration. The caller is one of them.
class Finder::Team {
 public:
  explicit Team(const Request& request) : request_(request) {
    for (std::size_t rule = 0; rule < request.rules.size(); ++rule) {
      for_each_task(request, rule, [&](Task task) {
        for (; task.nodes.size() > kNodesInTask; task.nodes = task.nodes.subspan(kNodesInTask)) {
          tasks_.push_back({rule, task.plan, task.nodes.first(kNodesInTask)});
        }
        tasks_.push_back(task);
      });
    }
    early_.resize(tasks_.size());
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    abandoned_ = true;
    for (std::thread& helper : helpers_) helper.join();
  }

  void run(const std::function<void(std::size_t)>& checkpoint) {
    start_helpers();
    work([&] { checkpoint(bytes_); });
    while (!wait_for_helpers()) checkpoint(bytes_);
  }

 private:
  void start_helpers() {
    while (helpers_.size() + 1 < std::min<std::size_t>(request_.threads, tasks_.size())) {
      try {
        helpers_.emplace_back([this] { help(); });
      } catch (const std::system_error&) {
        return;  // The threads that did start do all the tasks.
      }
    }
  }

  void help() noexcept {
    try {
      work([this] {
        if (abandoned_) throw Abandoned();
      });
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
      finished_.notify_one();
    }
  }

  /// Says whether every task is done.
  bool wait_for_helpers() {
    std::unique_lock lock(mutex_);
    const bool is_over = finished_.wait_for(lock, kWaitBetweenChecks,
                                            [&] { return failure_ || joined_ == tasks_.size(); });
    if (failure_) std::rethrow_exception(failure_);
    return is_over;
  }

  void work(const std::function<void()>& checkpoint) {
    Pending rows;
    std::size_t counted = 0;
    const auto count_bytes = [&] { bytes_ += rows.bytes() - std::exchange(counted, rows.bytes()); };
    Worker worker([&] {
      count_bytes();
      checkpoint();
    });
    for (std::size_t task = next_++; task < tasks_.size(); task = next_++) {
      RuleProfile done;
      {
        const Stopwatch stopwatch(request_.time_rules ? &done.seconds : nullptr);
        worker.begin(request_, tasks_[task].rule, rows);
        worker.run(tasks_[task]);
        done.matches = worker.end();
      }
      count_bytes();
      hand_in(task, rows, done);
      rows.clear();
      counted = 0;
    }
  }

  void hand_in(std::size_t task, const Pending& rows, const RuleProfile& done) {
    const std::lock_guard lock(mutex_);
    request_.profile[tasks_[task].rule].matches += done.matches;
    request_.profile[tasks_[task].rule].seconds += done.seconds;
    if (task != joined_) {
      early_[task] = rows;
      return;
    }
    request_.rules[tasks_[joined_++].rule].pending.append(rows);
    for (; joined_ < tasks_.size() && early_[joined_]; ++joined_) {
      request_.rules[tasks_[joined_].rule].pending.append(*early_[joined_]);
      early_[joined_].reset();
    }
    if (joined_ == tasks_.size()) finished_.notify_one();
  }

  const Request& request_;
  std::vector<Task> tasks_;
  std::vector<std::thread> helpers_;
  std::atomic<std::size_t> next_ = 0;
  /// Of all rows, wherever they are.
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<bool> abandoned_ = false;

  /// Guards what follows, and the rules' rows and profiles.
  std::mutex mutex_;
  std::condition_variable finished_;
  /// The rows of this many tasks are in their rules'.
  std::size_t joined_ = 0;
  /// By task: rows that wait for an earlier task's.
  std::vector<std::optional<Pending>> early_;
  std::exception_ptr failure_;
};

Finder::Finder(std::function<void(std::size_t)> checkpoint)
    : checkpoint_(std::move(checkpoint)), alone_([this] { checkpoint_(pending_bytes(rules_)); }) {}

void Finder::find(const Request& request) {
  if (request.threads > 1 && request.index.changed_count() >= kLeastForThreads) {
    Team(request).run(checkpoint_);
    return;
  }
  rules_ = request.rules;
  for (std::size_t rule = 0; rule < request.rules.size(); ++rule) {
    const Stopwatch stopwatch(request.time_rules ? &request.profile[rule].seconds : nullptr);
    bool has_begun = false;
    for_each_task(request, rule, [&](const Task& task) {
      if (!std::exchange(has_begun, true)) alone_.begin(request, rule, request.rules[rule].pending);
      alone_.run(task);
    });
    if (has_begun) request.profile[rule].matches += alone_.end();
  }
}

std::size_t pending_bytes(std::span<const CompiledRule> rules) {
  std::size_t bytes = 0;
  for (const CompiledRule& rule : rules) bytes += rule.pending.bytes() + rule.schedule.bytes();
  return bytes;
}

}  // namespace untwist::rewrite

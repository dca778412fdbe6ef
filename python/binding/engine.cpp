// Python keeps every callback and every analysis's data, in an object called the host, so no cycle
// of references runs through C++. This side checks each id, and keeps a callback from doing what
// the engine cannot bear at that moment.
#include "python/binding/engine.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>
#include <utility>

#include "library/headers/engine.hpp"

namespace nb = nanobind;

namespace untwist::python {
namespace {

using egraph::ClassId;
using egraph::EGraph;
using egraph::index;
using egraph::NodeId;
using rewrite::Kind;
using rewrite::Value;
using Id = std::uint32_t;
/// The op, the children and the node's own number.
using NodeData = std::tuple<std::string, std::vector<Id>, Id>;
/// The root, and by name the classes, the runs and the nodes.
using MatchData = std::tuple<Id, std::map<std::string, Id>, std::map<std::string, std::vector<Id>>,
                             std::map<std::string, NodeData>>;

/// What may be done to the graph now. Each allows all that those before it do.
enum class Access : std::uint8_t { read, add, all };

class Engine {
 public:
  Engine(nb::object host, bool has_analyses, bool explanations)
      : host_(std::move(host)), has_host_analyses_(has_analyses) {
    language_.allow_any_op();
    if (explanations) graph_.record_history();
    if (has_analyses) analyses_.emplace(*this);
  }

  void add_rules(const std::string& name, const std::string& text) {
    const Scope scope(*this, Access::all, Access::add);
    std::vector<rewrite::Rule> rules;
    try {
      rules = parse_rules(language_, {name, text});
    } catch (const Error&) {
      refresh();  // The statements before the mistake hold.
      throw;
    }
    refresh();
    for (rewrite::Rule& rule : rules) runner_.add_rule(std::move(rule));
  }

  void add_callback(const std::string& name, const std::string& pattern, std::size_t number) {
    const Scope scope(*this, Access::all, Access::read);
    const auto call = [this, number](EGraph&, const rewrite::Match& match) {
      const auto id = nb::cast<std::optional<Id>>(host_.attr("_apply")(number, data_of(match)));
      return id ? std::optional(known(*id)) : std::nullopt;
    };
    runner_.add_rule(make_rule(language_, name, pattern, call));
  }

  /// A type is "class", "int", "float", "bool" or "string". The last is the result's.
  void add_function(const std::string& name, const std::vector<std::string>& types,
                    std::size_t number) {
    const Scope scope(*this, Access::all, Access::read);
    const std::map<std::string, Kind> kinds{{"class", Kind::Class},
                                            {"int", Kind::Int},
                                            {"float", Kind::Float},
                                            {"bool", Kind::Bool},
                                            {"string", Kind::String}};
    rewrite::Function function{name};
    for (const std::string& type : types) function.parameters.push_back({kinds.at(type)});
    function.result = function.parameters.at(types.size() - 1);
    function.parameters.pop_back();
    function.call = [this, name, number, kind = function.result.kind](EGraph&,
                                                                      rewrite::Arguments given) {
      nb::list arguments;
      for (const Value& value : given) arguments.append(to_python(value));
      const nb::object result = host_.attr("_call")(number, arguments);
      try {
        return result.is_none() ? std::nullopt : std::optional(from_python(result, kind));
      } catch (const nb::cast_error&) {
        throw UsageError("function '" + name + "' did not return its declared type");
      }
    };
    language_.add_function(std::move(function));
  }

  Id add_term(const std::string& text) {
    const Scope scope(*this, Access::add, Access::add);
    return index(rewrite::add_term(graph_, language_, {"<term>", text}));
  }

  Id add_node(const std::string& name, const std::vector<Id>& operands) {
    const Scope scope(*this, Access::add, Access::add);
    std::vector<ClassId> children;
    for (const Id id : operands) children.push_back(known(id));
    const auto found = language_.find_op(name);
    const egraph::OpId op = found ? *found : language_.add_op({name, 0, rewrite::kAnyArity});
    if (children.size() < language_.op(op).min_arity ||
        children.size() > language_.op(op).max_arity) {
      throw UsageError("'" + name + "' is declared with another number of operands");
    }
    return index(graph_.add({op}, children).id);
  }

  bool merge(Id a, Id b) {
    const Scope scope(*this, Access::add, Access::add);
    return graph_.merge(known(a), known(b));
  }

  void subsume(Id node) {
    const Scope scope(*this, Access::add, Access::add);
    graph_.subsume(NodeId{node});
  }

  /// Restores congruence, unless this is a callback, where the engine will.
  void settle() {
    if ((access_ != Access::all && !is_asking_goal_) || is_broken_) return;
    const Scope scope(*this, Access::add, Access::add);
    graph_.rebuild();
  }

  Id find(Id id) const { return index(known(id)); }
  std::size_t node_count() const { return graph_.node_count(); }

  std::vector<Id> classes() const {
    std::vector<Id> all;
    for (const ClassId id : graph_.classes()) all.push_back(index(id));
    return all;
  }

  std::vector<NodeData> nodes(Id id) const {
    std::vector<NodeData> all;
    for (const NodeId node : graph_.nodes(known(id))) {
      if (!graph_.is_subsumed(node)) all.push_back(data_of(node));
    }
    std::ranges::sort(all, {}, [](const NodeData& each) { return std::get<2>(each); });
    return all;
  }

  nb::object value(const std::string& analysis, Id id) const {
    if (!analyses_) throw UsageError("the language has no analysis '" + analysis + "'");
    const std::optional<Value> found = analyses_->value(analysis, known(id));
    return found ? to_python(*found) : nb::none();
  }

  std::vector<MatchData> search(const std::string& pattern) {
    if (!is_asking_goal_) require(Access::all);
    const rewrite::Query query = parse_query(language_, {"<pattern>", pattern});
    std::vector<MatchData> all;
    for (const rewrite::Match& match : rewrite::search(graph_, query))
      all.push_back(data_of(match));
    return all;
  }

  std::tuple<std::string, std::uint64_t, double> run(
      std::uint64_t nodes, std::uint64_t iterations, double seconds,
      std::optional<std::pair<std::uint64_t, std::uint64_t>> back_off, const nb::object& goal) {
    const Scope scope(*this, Access::all, Access::add);
    rewrite::RunOptions options{.limits = {nodes, iterations, seconds}};
    options.progress = [](const rewrite::Progress&) { return PyErr_CheckSignals() == 0; };
    if (back_off) options.back_off = {back_off->first, back_off->second};
    if (!goal.is_none()) {
      options.goal = [&](const EGraph&) {
        const Scope asking(*this, Access::add, Access::add, true);
        const bool is_met = nb::cast<bool>(goal());
        graph_.rebuild();
        return is_met;
      };
    }
    const rewrite::RunResult result = runner_.run(graph_, options);
    if (result.stop == rewrite::Stop::Cancelled) throw nb::python_error();
    return {std::string(name(result.stop)), result.iterations, result.seconds};
  }

  /// The terms, their cost, whether that is the least, and the chosen node of each class.
  std::tuple<std::vector<std::string>, double, bool, std::map<Id, NodeData>> extract(
      const std::vector<Id>& ids, const nb::object& cost, std::optional<double> seconds) {
    const Scope scope(*this, Access::all, Access::read);
    std::vector<ClassId> roots;
    for (const Id id : ids) roots.push_back(known(id));
    const auto price = [&](NodeId node) {
      return cost.is_none() ? 1.0 : nb::cast<double>(cost(data_of(node)));
    };
    const auto poll = [] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    };
    constexpr double kUsualSeconds = 10;
    extract::Limits limits{.seconds = seconds.value_or(kUsualSeconds), .poll = poll};
    if (!seconds) limits.steps = extract::suited_steps(graph_);
    const extract::Extraction best = extract::cheapest(graph_, roots, price, limits);
    std::vector<std::string> terms;
    for (const ClassId root : roots) {
      terms.push_back(
          print_term(graph_, language_, root, [&](ClassId id) { return best.node(id); }));
    }
    std::map<Id, NodeData> chosen;
    for (const NodeId node : best.nodes) {
      if (node != egraph::kNoNode) chosen[index(graph_.class_of(node))] = data_of(node);
    }
    return {terms, best.cost, best.optimal, chosen};
  }

  /// For each step its rule, whether that runs backwards, and the term that it gives.
  std::optional<std::vector<std::tuple<std::string, bool, std::string>>> explain(
      const std::string& from, const std::string& to) {
    const Scope scope(*this, Access::all, Access::add);
    if (graph_.history() == nullptr) throw UsageError("make the EGraph with explanations=True");
    const auto start = add_exact_term(graph_, language_, {"<term>", from});
    const auto end = add_exact_term(graph_, language_, {"<term>", to});
    graph_.rebuild();
    const auto why = egraph::explain(graph_, start, end);
    if (!why) return std::nullopt;
    const auto steps = flatten(*graph_.history(), *why);
    if (!steps) throw InputError("the explanation has more than 10,000 steps");
    std::vector<std::tuple<std::string, bool, std::string>> all;
    for (const egraph::Step& step : *steps) {
      all.emplace_back(step.rewrite.rule, step.rewrite.backward,
                       print_term(*graph_.history(), language_, step.after));
    }
    return all;
  }

 private:
  /// Checks that the graph allows `needed`, and lets callbacks have only `granted` meanwhile.
  class Scope {
   public:
    Scope(Engine& engine, Access needed, Access granted, bool is_goal = false) : engine_(engine) {
      engine.require(needed);
      access_ = std::exchange(engine.access_, granted);
      was_goal_ = std::exchange(engine.is_asking_goal_, is_goal);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      engine_.access_ = access_;
      engine_.is_asking_goal_ = was_goal_;
    }

   private:
    Engine& engine_;
    Access access_;
    bool was_goal_;
  };

  /// The rule files' analyses, and then the host's.
  class AllAnalyses final : public rewrite::Analyses {
   public:
    explicit AllAnalyses(Engine& engine)
        : Analyses(engine.language_, engine.graph_), engine_(engine) {}

    void make(const EGraph& graph, NodeId node, ClassId fresh) override {
      guarded(Access::read, [&] {
        Analyses::make(graph, node, fresh);
        if (engine_.has_host_analyses_) engine_.host_.attr("_make")(engine_.data_of(node));
      });
    }
    Merged merge(const EGraph& graph, ClassId into, ClassId from) override {
      Merged merged;
      guarded(Access::read, [&] {
        merged = Analyses::merge(graph, into, from);
        if (!engine_.has_host_analyses_) return;
        const auto changed =
            nb::cast<std::pair<bool, bool>>(engine_.host_.attr("_merge")(index(into), index(from)));
        merged = {merged.into_changed || changed.first, merged.from_changed || changed.second};
      });
      return merged;
    }
    bool update(const EGraph& graph, NodeId node, ClassId owner) override {
      bool changed = false;
      guarded(Access::read, [&] {
        changed = Analyses::update(graph, node, owner);
        if (!engine_.has_host_analyses_) return;
        changed |=
            nb::cast<bool>(engine_.host_.attr("_update")(engine_.data_of(node), index(owner)));
      });
      return changed;
    }
    void modify(EGraph& graph, ClassId id) override {
      guarded(Access::add, [&] {
        Analyses::modify(graph, id);
        if (engine_.has_host_analyses_) engine_.host_.attr("_modify")(index(graph.find(id)));
      });
    }

   private:
    /// A failure leaves the graph half rebuilt.
    template <class Work>
    void guarded(Access granted, const Work& work) {
      const Scope scope(engine_, Access::read, granted);
      try {
        work();
      } catch (...) {
        engine_.is_broken_ = true;
        throw;
      }
    }

    Engine& engine_;
  };

  void require(Access needed) const {
    if (is_broken_ && needed != Access::read) {
      throw UsageError("an analysis has failed, so the e-graph can only be read");
    }
    if (needed <= access_) return;
    throw UsageError(access_ == Access::read
                         ? "this callback may only read the e-graph"
                         : "a callback may add and merge, but not run, search, extract or explain");
  }

  void refresh() {
    if (language_.analyses().empty()) return;
    if (!analyses_) analyses_.emplace(*this);
    analyses_->refresh();
  }

  ClassId known(Id id) const {
    if (id >= graph_.class_id_count())
      throw UsageError("the e-graph has no class " + std::to_string(id));
    return graph_.find(ClassId{id});
  }

  std::vector<Id> ids_of(std::span<const ClassId> classes) const {
    std::vector<Id> ids;
    for (const ClassId id : classes) ids.push_back(index(graph_.find(id)));
    return ids;
  }

  NodeData data_of(NodeId node) const {
    return {language_.op(graph_.op(node)).name, ids_of(graph_.children(node)), index(node)};
  }

  MatchData data_of(const rewrite::Match& match) const {
    MatchData data;
    auto& [root, classes, runs, nodes] = data;
    root = index(match.root);
    for (std::size_t k = 0; k < match.query->variables.size(); ++k) {
      const rewrite::Variable& variable = match.query->variables[k];
      if (variable.is_run) {
        const rewrite::Run& run = match.runs[k];
        runs[variable.name] = ids_of(graph_.children(run.node).subspan(run.first, run.count));
      } else if (variable.type == rewrite::kNodeType) {
        nodes[variable.name] = data_of(match.values[k].as_node());
        classes[variable.name] = index(graph_.class_of(match.values[k].as_node()));
      } else {
        classes[variable.name] = index(match.values[k].as_class());
      }
    }
    return data;
  }

  static nb::object to_python(Value value) {
    switch (value.kind()) {
      case Kind::Class: return nb::cast(index(value.as_class()));
      case Kind::Float: return nb::cast(value.as_float());
      case Kind::Bool: return nb::cast(value.as_bool());
      case Kind::String: return nb::cast(std::string(value.as_string()));
      default: return nb::cast(value.as_int());
    }
  }

  Value from_python(const nb::object& value, Kind kind) {
    switch (kind) {
      case Kind::Class: return known(nb::cast<Id>(value));
      case Kind::Float: return Value::real(nb::cast<float>(value));
      case Kind::Bool: return Value::boolean(nb::cast<bool>(value));
      case Kind::String: return Value::string(*texts_.insert(nb::cast<std::string>(value)).first);
      default: return Value::integer(nb::cast<std::int64_t>(value));
    }
  }

  /// A weak proxy.
  nb::object host_;
  bool has_host_analyses_;
  rewrite::Language language_;
  EGraph graph_;
  /// Only once there are any, since rules run faster without.
  std::optional<AllAnalyses> analyses_;
  rewrite::Runner runner_;
  /// A rule's string only points at its text.
  std::set<std::string> texts_;
  Access access_ = Access::all;
  /// A goal is asked between iterations, where the graph may be rebuilt and searched.
  bool is_asking_goal_ = false;
  bool is_broken_ = false;
};

}  // namespace

void bind_engine(nb::module_& module) {
  using nb::arg;
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<nb::object, bool, bool>())
      .def("add_rules", &Engine::add_rules)
      .def("add_callback", &Engine::add_callback)
      .def("add_function", &Engine::add_function)
      .def("add_term", &Engine::add_term)
      .def("add_node", &Engine::add_node)
      .def("merge", &Engine::merge)
      .def("subsume", &Engine::subsume)
      .def("settle", &Engine::settle)
      .def("find", &Engine::find)
      .def("node_count", &Engine::node_count)
      .def("classes", &Engine::classes)
      .def("nodes", &Engine::nodes)
      .def("value", &Engine::value)
      .def("search", &Engine::search)
      .def("run", &Engine::run, arg(), arg(), arg(), arg().none(), arg().none())
      .def("extract", &Engine::extract, arg(), arg().none(), arg().none())
      .def("explain", &Engine::explain);
}

}  // namespace untwist::python

// untwist._core, which only the package itself uses. _core.pyi documents it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "backends/spec/backend.hpp"
#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "library/optimizer/optimize.hpp"
#include "python/binding/engine.hpp"
#include "python/binding/lowered_graph.hpp"
#include "tools/view/pictures.hpp"

namespace nb = nanobind;

namespace untwist::python {
namespace {

using Ints = std::vector<std::int64_t>;
using Strings = std::vector<std::string>;
/// A number, or a coefficient followed by the numbers of its symbols.
using Numbers = std::variant<std::int64_t, Ints>;
using Memory = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Title = std::optional<std::string>;

/// Lets other threads run for as long as it lives. If Python has begun to exit by then, it ends a
/// thread that asks for the lock by unwinding it, which would abort. Such a thread sleeps instead.
class WithoutLock {
 public:
  WithoutLock() = default;
  WithoutLock(const WithoutLock&) = delete;
  WithoutLock& operator=(const WithoutLock&) = delete;
  ~WithoutLock() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};
using Unlocked = nb::call_guard<WithoutLock>;

/// Set from another thread, it ends a run.
struct Cancel {
  std::atomic<bool> is_set = false;

  Options watched_by(Options options) const {
    options.progress = [this](std::size_t) {
      if (is_set) throw Error("the run was cancelled");
    };
    return options;
  }
};

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");
  const auto also = [&](nb::handle builtin) { return nb::make_tuple(error, builtin); };
  const nb::exception<UsageError> usage(module, "UsageError", also(PyExc_ValueError));
  const nb::exception<InputError> input(module, "InputError", also(PyExc_ValueError));
  const nb::exception<OutputError> output(module, "OutputError", also(PyExc_OSError));
  const nb::exception<InternalError> internal(module, "InternalError", also(PyExc_RuntimeError));
}

std::vector<std::pair<std::string, Strings>> emitted(const BackendSpec& backend) {
  std::vector<std::pair<std::string, Strings>> ops;
  for (const std::size_t index : backend.emitted) {
    const PermuteOp& op = backend.permutes[index];
    auto& dtypes = ops.emplace_back(qualified_name(op.domain, op.op), Strings{}).second;
    for (const DType dtype : op.dtypes) dtypes.emplace_back(dtype_name(dtype));
  }
  return ops;
}

bool forbids_broadcast(const BackendSpec& backend, const std::string& op) {
  return std::ranges::any_of(backend.limits, [&](const Limit& limit) {
    return limit.broadcast == Broadcast::none && std::ranges::count(limit.ops.names, op) > 0;
  });
}

std::vector<OpRow> rows_of(const BackendSpec& backend, const std::string& first) {
  OpTable table;
  table.load(Source("the dialect's ops", first));
  for (const Source& rows : backend.op_rows) table.load(rows);
  return {table.rows().begin(), table.rows().end()};
}

void bind_backend(nb::module_& module) {
  module.def("shipped_backends", shipped_backends);
  nb::class_<OpRow>(module, "Row")
      .def_prop_ro("op", [](const OpRow& row) { return qualified_name(row.domain, row.name); })
      .def_prop_ro("kind",
                   [](const OpRow& row) { return row.impure ? "wall" : kind_name(row.kind); })
      .def_prop_ro("axes", [](const OpRow& row) { return row.axes.attribute; })
      .def_prop_ro("extents", [](const OpRow& row) { return row.extents.attribute; })
      .def_ro("equivalent", &OpRow::equivalent)
      .def_ro("operands", &OpRow::operands)
      .def("is_data", [](const OpRow& row, std::size_t k) { return row.role(k) != Role::fixed; });
  nb::class_<BackendSpec>(module, "Backend")
      .def(nb::new_(&BackendSpec::load))
      .def("permutes", &BackendSpec::permute_names)
      .def("is_uncrossable",
           [](const BackendSpec& backend, const std::string& domain, const std::string& op) {
             return backend.uncrossable.contains(domain, op);
           })
      .def("emitted", emitted)
      .def("with_native_ops", with_native_ops)
      .def("forbids_broadcast", forbids_broadcast)
      .def("rows", rows_of);
}

Options make_options(const std::optional<std::string>& objective) {
  return objective ? Options{.objective = parse_objective(*objective)} : Options{};
}

/// A tensor's element type and sizes, with nothing for a size or a rank that is not known.
using ShownType =
    std::pair<std::string_view, std::optional<std::vector<std::optional<std::int64_t>>>>;
using ShownTypes = std::vector<ShownType>;
using CostFunction = std::function<double(std::string, std::string_view, ShownTypes, ShownTypes,
                                          Ints, Ints, std::map<std::string_view, double>)>;

ShownTypes shown(std::span<const TensorType> types) {
  ShownTypes all;
  for (const TensorType& type : types) {
    auto& sizes = all.emplace_back(dtype_name(type.dtype), std::nullopt).second;
    if (!type.shape) continue;
    sizes.emplace();
    for (const Dim& size : *type.shape) {
      sizes->push_back(size.is_static() ? std::optional(size.coefficient()) : std::nullopt);
    }
  }
  return all;
}

void set_costs(Options& options, CostFunction function) {
  options.costs = [function = std::move(function)](const NodeView& view) {
    const Measures measures = measures_of(view);
    std::map<std::string_view, double> named;
    for (const auto& [name, member] : measure_names()) named[name] = measures.*member;
    return function(qualified_name(view.domain, view.op),
                    kind_name(view.row == nullptr ? OpKind::wall : view.row->kind),
                    shown(view.inputs), shown(view.outputs), {view.axes.begin(), view.axes.end()},
                    {view.order.begin(), view.order.end()}, named);
  };
}

void bind_options(nb::module_& module) {
  nb::class_<Cancel>(module, "Cancel").def(nb::init<>()).def("set", [](Cancel& cancel) {
    cancel.is_set = true;
  });
  nb::class_<Options>(module, "Options")
      .def(nb::new_(&make_options), nb::arg().none())
      .def("set_costs", set_costs)
      .def_rw("input_layouts", &Options::input_layouts)
      .def_rw("output_layouts", &Options::output_layouts)
      .def_rw("plain_domain", &Options::plain_domain)
      .def_rw("inline_calls", &Options::inline_calls)
      .def("add_rules",
           [](Options& options, const std::string& path) {
             options.extra_rules.push_back(Source::read(path));
           })
      .def("add_ops", [](Options& options,
                         const std::string& path) { options.ops.push_back(Source::read(path)); })
      .def("limit_time", [](Options& options, double seconds) {
        if (!(seconds >= 0)) throw UsageError("the time limit must not be negative");
        options.limits.seconds = seconds;
      });
}

Model parse(const nb::bytes& bytes) {
  std::string copy(bytes.c_str(), bytes.size());
  const WithoutLock unlocked;
  return parse_model(std::move(copy));
}

nb::bytes serialize(const Model& model) {
  std::string bytes;
  {
    const WithoutLock unlocked;
    bytes = serialize_model(model);
  }
  return nb::bytes(bytes.data(), bytes.size());
}

Report optimize(LoweredGraph& graph, const BackendSpec& backend, const Options& options,
                const Watcher& watcher) {
  return graph.optimize(backend, options, watcher);
}

/// Optimises a Model or a LoweredGraph. Gives the JSON report and, with a title, its page's data.
template <class Subject>
std::pair<std::string, std::string> reported(Subject& subject, const BackendSpec& backend,
                                             const Options& given, const Title& title,
                                             const Cancel& cancel) {
  cli::Pictures pictures({.html = title.has_value()});
  Options options = cancel.watched_by(given);
  options.time_rules = title.has_value();
  const Report report = optimize(subject, backend, options, pictures.watcher());
  return {to_json(report), title ? pictures.page_data(report, *title) : ""};
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", load_model, Unlocked())
      .def_static("parse", parse)
      .def("save", save_model, Unlocked())
      .def("serialize", serialize)
      .def("default_backend", default_backend)
      .def("estimate", estimate_cost, Unlocked())
      .def("optimize", reported<Model>, Unlocked());
}

Shape to_shape(LoweredGraph& graph, const std::vector<Numbers>& dims) {
  Shape shape;
  for (const Numbers& dim : dims) {
    const Ints terms = dim.index() == 0 ? Ints{std::get<0>(dim)} : std::get<1>(dim);
    std::optional<Dim> size = terms.at(0);
    for (std::size_t k = 1; size && k < terms.size(); ++k) {
      size = size->times(graph.symbols().named(std::to_string(terms[k])).value());
    }
    if (!size) throw InputError("a size is a product of too many symbols");
    shape.push_back(*size);
  }
  return shape;
}

nb::tuple shape_of(LoweredGraph& graph, ValueId value) {
  nb::list dims;
  for (const Dim& dim : graph.value(value).type.shape.value()) {
    Ints terms{dim.coefficient()};
    for (const Symbol symbol : dim.symbols()) {
      const std::string& name = graph.symbols().name(symbol);
      if (name.empty()) throw InternalError("the optimiser gave a size that the graph lacks");
      terms.push_back(std::stoll(name));
    }
    std::sort(terms.begin() + 1, terms.end());
    dims.append(dim.is_static() ? nb::cast(terms[0]) : nb::tuple(nb::cast(terms)));
  }
  return nb::tuple(dims);
}

ValueId add_constant(LoweredGraph& graph, const std::string& dtype, Ints dims,
                     const Memory& memory) {
  return graph.add_constant(std::make_shared<const Tensor>(
      Tensor{.dtype = parse_dtype(dtype).value(),
             .dims = std::move(dims),
             .bytes = std::as_bytes(std::span(memory.data(), memory.size())),
             .owner = std::make_shared<Memory>(memory)}));
}

std::vector<ValueId> add_op(LoweredGraph& graph, std::string name, const OpDescription& description,
                            std::vector<ValueId> operands,
                            const std::map<std::string, Numbers>& attributes,
                            const std::string& dtype,
                            const std::vector<std::vector<Numbers>>& shapes) {
  Node node{.name = std::move(name), .inputs = std::move(operands)};
  for (const auto& [key, numbers] : attributes) {
    std::visit([&, &name = key](const auto& value) { node.set(name, value); }, numbers);
  }
  std::vector<TensorType> results;
  for (const auto& shape : shapes)
    results.push_back({parse_dtype(dtype).value(), to_shape(graph, shape)});
  return graph.add_op(std::move(node), description, std::move(results));
}

std::map<std::string, Numbers> attributes_of(const Node& node) {
  std::map<std::string, Numbers> numbers;
  for (const Attribute& each : node.attributes) {
    if (const auto* one = std::get_if<std::int64_t>(&each.value)) numbers[each.name] = *one;
    if (const auto* list = std::get_if<Ints>(&each.value)) numbers[each.name] = *list;
  }
  return numbers;
}

std::optional<std::pair<std::uintptr_t, std::size_t>> memory_of(const LoweredGraph& graph,
                                                                ValueId value) {
  const TensorPtr& data = graph.value(value).constant;
  if (!data) return {};
  return std::pair(reinterpret_cast<std::uintptr_t>(data->bytes.data()), data->bytes.size());
}

nb::bytearray copy_data(const LoweredGraph& graph, ValueId value) {
  const TensorPtr& data = graph.value(value).constant;
  if (!data) throw InternalError("a constant came back from the optimiser without its data");
  return nb::bytearray(data->bytes.data(), data->bytes.size());
}

void bind_graph(nb::module_& module) {
  using Dims = const std::vector<Numbers>&;
  nb::class_<Node>(module, "Node")
      .def_ro("op", &Node::op)
      .def_ro("name", &Node::name)
      .def_ro("inputs", &Node::inputs)
      .def_ro("outputs", &Node::outputs)
      .def_prop_ro("attributes", attributes_of);
  nb::class_<LoweredGraph>(module, "Graph")
      .def(nb::init<>())
      .def("add_input",
           [](LoweredGraph& graph, std::string name, const std::string& dtype, Dims dims) {
             return graph.add_input(std::move(name),
                                    {parse_dtype(dtype).value(), to_shape(graph, dims)});
           })
      .def("add_constant", add_constant)
      .def("add_transpose", &LoweredGraph::add_transpose)
      .def("add_reshape",
           [](LoweredGraph& graph, ValueId operand, Dims dims) {
             return graph.add_reshape(operand, to_shape(graph, dims));
           })
      .def("add_op", add_op)
      .def("add_output", &LoweredGraph::add_output)
      .def("optimize", reported<LoweredGraph>, Unlocked())
      .def("nodes", [](const LoweredGraph& graph) { return graph.graph().nodes; })
      .def("inputs", [](const LoweredGraph& graph) { return graph.graph().inputs; })
      .def("outputs", [](const LoweredGraph& graph) { return graph.graph().outputs; })
      .def("dtype", [](const LoweredGraph& graph,
                       ValueId value) { return dtype_name(graph.value(value).type.dtype); })
      .def("shape", shape_of)
      .def("memory", memory_of)
      .def("copy_data", copy_data);
}

}  // namespace
}  // namespace untwist::python

NB_MODULE(_core, module) {
  using namespace untwist::python;
  nb::set_leak_warnings(false);  // A daemon thread may hold a model as Python exits.
  module.attr("__version__") = UNTWIST_VERSION;
  module.def("format_bytes", untwist::format_bytes);
  module.def("format_cost", untwist::format_cost);
  module.def("page", untwist::cli::page);
  bind_errors(module);
  bind_backend(module);
  bind_options(module);
  bind_model(module);
  bind_graph(module);
  bind_engine(module);
}

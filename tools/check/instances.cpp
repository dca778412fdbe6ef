// A wish for a shape goes down the pattern, and real tensors come back up. A node's first operand
// decides the shapes of the others, as its row of the op table says. What does not fit throws.
#include "tools/check/instances.hpp"

#include <array>
#include <map>

#include "engine/tensor/graphs.hpp"
#include "rules/language/vocabulary.hpp"
#include "tools/check/graph_maker.hpp"
#include "tools/check/plain_attributes.hpp"

namespace untwist::check {
namespace {

using rewrite::kNoVariable;
using rewrite::Pattern;

class Instantiator : GraphMaker {
 public:
  Instantiator(const rules::TensorEGraph& tensors, std::uint64_t seed, const Ints& opsets)
      : GraphMaker(seed, tensors.dialect().table, opsets),
        tensors_(tensors),
        data_kind_(between(0, kDataKinds - 1)) {
    for (const Opset& opset : tensors.dialect().opsets) {
      if (opset.domain.empty()) continue;
      opsets_.push_back(opset);
      builder_.import(opset.domain, opset.version);
    }
  }

  Case run(const Pattern& root) {
    const Ints wish = random_dims(pick(Ints{1, 2, 2, 2, 3, 3, 3, 4, 4}));
    builder_.output("out", term(&root, wish, chance(8) ? DType::i32 : DType::f32).id);
    return {builder_.finish(), inputs_};
  }

 private:
  static constexpr std::int64_t kMostElements = 600;

  /// A node in the making.
  struct Call {
    const OpRow* row;
    /// The standard op that it is, or is equivalent to.
    std::string name;
    /// The pattern of each tensor operand; null for one in a run.
    std::vector<const Pattern*> wanted;
    /// Whether the pattern allows no attribute.
    bool bare;
    std::size_t taken = 0;
    std::vector<Known> operands;
    std::map<int, Known> lists;
    Attributes attributes;
    std::size_t results = 1;

    bool has_more() const { return taken < wanted.size(); }
  };

  /// A null pattern is any tensor. A variable that is still free takes `data`, if there is any.
  Known term(const Pattern* pattern, const Ints& wish, DType dtype, const TensorPtr& data = {}) {
    const rewrite::VariableId variable = pattern == nullptr ? kNoVariable : pattern->variable;
    if (const auto bound = tensors_bound_.find(variable); bound != tensors_bound_.end()) {
      return bound->second;
    }
    require(product_of(wish) <= kMostElements, "the tensors grow too large");
    const Known made = pattern == nullptr || pattern->form != Pattern::Form::Node
                           ? (data ? constant(data) : leaf(wish, dtype))
                       : pattern->op == tensors_.ops().permute ? permute(*pattern, wish, dtype)
                                                               : node(*pattern, wish, dtype);
    if (variable != kNoVariable) tensors_bound_[variable] = made;
    return made;
  }

  Known leaf(const Ints& dims, DType dtype) {
    if (!chance(4)) return input(dims, draw(random_, data_kind_, dims, dtype));
    if (chance(2)) return constant(draw(random_, data_kind_, dims, dtype));
    const double fill = static_cast<double>(between(-1, 2));
    return constant(numbers(dims, dtype, fill, fill));
  }

  Known permute(const Pattern& pattern, Ints wish, DType dtype) {
    const auto bound = perms_bound_.find(pattern.attribute_variable);
    const bool fixed = pattern.attribute || bound != perms_bound_.end();
    Perm perm = pattern.attribute ? tensors_.moves()[*pattern.attribute].literal
                : fixed           ? bound->second
                                  : random_perm(std::ssize(wish));
    if (perm.size() != wish.size()) wish = random_dims(std::ssize(perm));
    if (!fixed && pattern.attribute_variable != kNoVariable) {
      perms_bound_[pattern.attribute_variable] = perm;
    }
    Known x = term(&pattern.children[0], composed(wish, inverse_of(perm)), dtype);
    if (!fixed && chance(8)) return op("Reshape", {x, ints(factors(x, true))});
    if (!fixed && chance(10)) {
      x = op("Reshape", {x, ints(factors(x, false))});
      x = op("Transpose", {x}, {{"perm", random_perm(x.rank())}});
      return op("Reshape", {x, ints(wish)});
    }
    if (!fixed && std::ssize(last_perm_) == x.rank() && chance(4)) perm = inverse_of(last_perm_);
    if (!fixed && std::ssize(perm) != x.rank()) perm = random_perm(x.rank());
    last_perm_ = perm;
    return op("Transpose", {x}, {{"perm", perm}});
  }

  /// One of the ops that the pattern allows and the interpreter runs. Each kind has an even chance.
  const OpRow& choose_row(const Pattern& pattern, bool several_results) {
    std::map<OpKind, std::vector<const OpRow*>> kinds;
    std::string obstacle = "no op of the pattern's family can be run";
    for (std::uint32_t k = 0; k < tensors_.language().op_count(); ++k) {
      const rules::OpId id{k};
      if (pattern.op ? id != *pattern.op : pattern.family != nullptr && !(*pattern.family)(id)) {
        continue;
      }
      const std::string& name = tensors_.language().op(id).name;
      if (pattern.op) obstacle = "no graph could be made with '" + name + "'";
      if (tensors_.row_of(id) == nullptr) continue;
      const Node probe = tensors_.operation_of({id}).node;
      const OpRow* row = table_.find(probe, opsets_);
      if (row == nullptr || (several_results && row->kind != OpKind::split && name != "TopK")) {
        continue;
      }
      if (among(name, " If Loop ") || can_evaluate(probe, opsets_, table_)) {
        kinds[row->kind].push_back(row);
      } else if (pattern.op) {
        obstacle = "the interpreter cannot run '" + name + "'" +
                   (probe.domain.empty() ? "" : "; its row can name an equivalent= that it runs");
      }
    }
    require(!kinds.empty(), obstacle);
    return *pick(std::next(kinds.begin(), between(0, std::ssize(kinds) - 1))->second);
  }

  std::vector<const Pattern*> choose_operands(const Pattern& pattern, const OpRow& row) {
    std::int64_t runs = std::ranges::count(pattern.children, Pattern::Form::Run, &Pattern::form);
    const std::int64_t fixed = std::ssize(pattern.children) - runs;
    const OperandCount count = rules::tensor_operand_count(row);
    const std::int64_t least = std::max<std::int64_t>({1, count.least, fixed});
    std::int64_t spare = between(least, std::min<std::int64_t>(count.most, least + 2)) - fixed;
    std::vector<const Pattern*> wanted;
    for (const Pattern& child : pattern.children) {
      if (child.form != Pattern::Form::Run) {
        wanted.push_back(&child);
        continue;
      }
      const std::int64_t length = --runs == 0 ? spare : chance(2) ? 0 : between(0, spare);
      wanted.resize(wanted.size() + length);
      spare -= length;
    }
    return wanted;
  }

  Known node(const Pattern& outer, const Ints& wish, DType dtype) {
    const bool is_result = outer.op == tensors_.ops().result;
    const Pattern any{.form = Pattern::Form::Node, .children = {{.form = Pattern::Form::Run}}};
    const Pattern& pattern = !is_result                                      ? outer
                             : outer.children[0].form == Pattern::Form::Node ? outer.children[0]
                                                                             : any;
    const auto twin = calls_bound_.find(pattern.node_variable);
    const OpRow& row =
        twin != calls_bound_.end() ? *twin->second.row : choose_row(pattern, is_result);
    const bool is_own = row.domain.empty() || row.equivalent.empty();
    Call call{&row, is_own ? row.name : row.equivalent, choose_operands(pattern, row),
              pattern.attribute.has_value()};
    if (among(call.name, " If Loop ")) return control(call, take(call, wish, dtype));
    // The same ?f may occur among the operands, where it must find its op.
    if (pattern.node_variable != kNoVariable) calls_bound_.emplace(pattern.node_variable, call);
    fill(call, wish, dtype);
    if (pattern.node_variable != kNoVariable) {
      Call& first = calls_bound_.at(pattern.node_variable);
      if (first.operands.empty()) first = call;
      call.attributes = first.attributes;
      call.lists = first.lists;
    }
    if (call.bare) call.attributes.clear();
    for (const auto& [place, list] : call.lists) {
      call.operands.resize(std::max<std::size_t>(call.operands.size(), place));
      if (!call.bare) call.operands.insert(call.operands.begin() + place, list);
    }
    const auto made = results(call.results, row.name, call.operands, call.attributes, row.domain);
    return outer.attribute && is_result ? made[egraph::index(*outer.attribute) % made.size()]
                                        : pick(made);
  }

  Known take(Call& call, const Ints& wish, DType dtype, const TensorPtr& data = {}) {
    const Pattern* pattern = call.has_more() ? call.wanted[call.taken++] : nullptr;
    const Known made = term(pattern, wish, dtype, data);
    require(call.operands.empty() || made.data->dtype == dtype, "the operands' types differ");
    return call.operands.emplace_back(made);
  }
  /// For an operand that cannot hold just any numbers.
  void take(Call& call, const TensorPtr& data) { take(call, data->dims, data->dtype, data); }

  void set(Call& call, const Parameter& parameter, const Ints& values) {
    if (parameter.input >= 0) {
      const Ints dims = parameter.scalar ? Ints{} : Ints{std::ssize(values)};
      call.lists[parameter.input] = constant(make_integers(DType::i64, dims, values));
    } else if (!parameter.attribute.empty()) {
      call.attributes.push_back(
          {parameter.attribute, parameter.scalar ? AttributeValue(values[0]) : values});
    }
  }

  /// Gives the call some axes of x, or leaves it its default, and returns the first.
  std::int64_t choose_axes(Call& call, const Known& x) {
    const Parameter& where = call.row->axes;
    require(x.rank() > 0, "a scalar has no axes");
    if (where.fallback && (call.bare || chance(6))) {
      return static_cast<std::int64_t>(axis_index(where.fallback->front(), x.rank()));
    }
    Ints axes = where.scalar || call.name == "Slice" ? Ints{any_axis(x)} : some_axes(x);
    const std::int64_t first = axes[0];
    for (std::int64_t& axis : axes) axis = signed_axis(axis, x);
    set(call, where, axes);
    return first;
  }

  /// A shape that broadcasts to `dims`.
  Ints narrower(const Ints& dims) {
    Ints fewer(dims.begin() + (chance(2) ? 0 : between(0, std::ssize(dims))), dims.end());
    const bool thin = chance(3);
    for (std::int64_t& size : fewer) size = thin && chance(2) ? 1 : size;
    return fewer;
  }

  void fill(Call& call, Ints wish, DType dtype) {
    using enum OpKind;
    const OpKind kind = call.row->kind;
    const std::string& name = call.name;
    const bool is_image = kind >= conv || kind == global_pool || (kind == wall && name != "Einsum");
    if (is_image && wish.size() < 3) wish = random_dims(between(3, 4));
    if (kind == gemm && wish.size() != 2) wish = random_dims(2);
    if (among(name, " DepthToSpace SpaceToDepth ")) wish = {1, 4, 2, 2 * between(1, 2)};
    const DType own = among(name, " Where Not And Or Xor ") ? DType::boolean
                      : name.starts_with("Bit")             ? DType::i32
                      : name == "DequantizeLinear"          ? DType::i8
                                                            : DType::unknown;
    const bool narrow = kind == elementwise && call.wanted.size() > 1 && chance(4);
    const Ints first = narrow ? narrower(wish) : wish;
    const Known x = take(call, first, own == DType::unknown ? dtype : own);
    // The interpreter runs more types than ONNX allows, and a counterexample must be a real model.
    const bool takes_integers = (kind > along && kind <= expand) || kind == gather ||
                                among(name, " Add Sub Mul Div Neg Abs Max Min MatMul ReduceSum ");
    require(own != DType::unknown ? x.data->dtype == own
                                  : is_float(x.data->dtype) || name == "Cast" ||
                                        (takes_integers && x.data->dtype == DType::i32),
            "an op does not take its operand's type");
    if (name != "Where") dtype = x.data->dtype;
    for (const auto& [names, choices] : plain_attributes()) {
      if (among(name, names) && !chance(3)) call.attributes.push_back(pick(choices));
    }
    if (name == "Cast") call.attributes.push_back({"to", pick(Ints{1, 1, 6, 10, 11})});
    if (name == "Mod") call.attributes.push_back({"fmod", 1});
    if (kind == elementwise) {
      for (const Ints full = x.dims() == first ? wish : x.dims(); call.has_more();) {
        const bool is_data = call.row->role(call.taken) == Role::data;
        take(call, !is_data ? Ints{} : narrow ? full : narrower(full), dtype);
      }
    } else if (is_image) {
      fill_image(call, x);
    } else if (kind == matmul || kind == gemm) {
      fill_product(call, x);
    } else if (name == "Einsum") {
      fill_einsum(call, x);
    } else {
      fill_along(call, x);
    }
  }

  void fill_along(Call& call, const Known& x) {
    using enum OpKind;
    const OpRow& row = *call.row;
    const DType dtype = x.data->dtype;
    const auto extents = [&](std::int64_t count, std::int64_t low) {
      Ints values(count);
      for (std::int64_t& value : values) value = low + between(0, 1);
      set(call, row.extents, values);
    };
    if (row.kind == pad) return extents(2 * x.rank(), 0);
    if (row.kind == tile) return extents(x.rank(), 1);
    if (row.kind == expand) return extents(x.rank() + 1, 1);
    if (!row.axes.is_set()) return;
    const bool is_per_tensor = row.kind == quantize && (call.bare || opset_ < 13 || chance(2));
    const std::int64_t axis = is_per_tensor ? -1 : choose_axes(call, x);
    const std::int64_t size = is_per_tensor ? 1 : x.dims()[axis];
    const auto indices = [&](const Ints& dims) {
      take(call, numbers(dims, DType::i64, 0, static_cast<double>(size)));
    };
    if (row.kind == quantize) {
      const Ints dims = is_per_tensor ? Ints{} : Ints{size};
      take(call, numbers(dims, DType::f32, 0.05, 0.2));
      if (call.has_more()) take(call, numbers(dims, DType::i8, -5, 5));
    } else if (row.kind == concat) {
      for (Ints dims = x.dims(); call.has_more(); take(call, dims, dtype)) {
        if (chance(2)) dims[axis] = pick(sizes_);
      }
    } else if (row.kind == split) {
      call.results = 2;
      const std::int64_t head = between(1, size - 1);
      set(call, row.extents, {head, size - head});
    } else if (row.kind == reduce) {
      call.attributes.push_back({"keepdims", between(0, 1)});
    } else if (row.kind == gather) {
      indices(random_dims(between(0, 2)));
    } else if (row.kind == trailing) {
      while (call.has_more()) take(call, Ints(x.dims().begin() + axis, x.dims().end()), dtype);
    } else if (call.name.ends_with("Elements")) {
      indices(x.dims());
      if (call.has_more()) take(call, x.dims(), dtype);
    } else if (call.name == "Slice") {
      take(call, make_ints(Ints{between(0, size - 1)}));
      take(call, make_ints(Ints{size}));
      if (call.has_more()) take(call, make_ints(Ints{between(1, 2)}));
    } else if (call.name == "TopK") {
      call.results = 2;
      take(call, make_ints(Ints{between(1, size)}));
    } else if (call.name == "Trilu" && call.has_more()) {
      take(call, make_integers(DType::i64, {}, Ints{between(-1, 1)}));
    }
  }

  void fill_product(Call& call, const Known& x) {
    const bool is_gemm = call.row->kind == OpKind::gemm;
    require(x.rank() >= (is_gemm ? 2 : 1), "the rank is too low for a product");
    const std::int64_t flip_a = is_gemm && !call.bare ? between(0, 1) : 0;
    const std::int64_t flip_b = is_gemm && !call.bare ? between(0, 1) : 0;
    if (is_gemm)
      call.attributes.insert(call.attributes.end(), {{"transA", flip_a}, {"transB", flip_b}});
    const std::int64_t inner = x.dims()[x.rank() - 1 - flip_a];
    const std::int64_t width = pick(sizes_);
    Ints dims = narrower(Ints(x.dims().begin(), x.dims().end() - std::min<int>(2, x.rank())));
    dims.insert(dims.end(), {flip_b != 0 ? width : inner, flip_b != 0 ? inner : width});
    take(call, !is_gemm && chance(8) ? Ints{inner} : dims, x.data->dtype);
    if (is_gemm && call.has_more()) take(call, narrower({x.dims()[flip_a], width}), x.data->dtype);
  }

  /// Every operand has some of the axes of x, and so does the result, each in an order of its own.
  void fill_einsum(Call& call, const Known& x) {
    std::string equation;
    const auto add_term = [&](const Ints& axes) {
      for (const std::int64_t axis : axes) equation += static_cast<char>('a' + axis);
    };
    const auto some = [&] {
      Ints axes = random_perm(x.rank());
      if (x.rank() > 1 && chance(2)) axes.pop_back();
      return axes;
    };
    add_term(count_up(0, x.rank()));
    while (call.has_more()) {
      const Ints axes = some();
      Ints dims;
      for (const std::int64_t axis : axes) dims.push_back(x.dims()[axis]);
      require(take(call, dims, x.data->dtype).dims() == dims, "the operands' shapes differ");
      equation += ",";
      add_term(axes);
    }
    equation += "->";
    add_term(some());
    call.attributes.push_back({"equation", equation});
  }

  void fill_image(Call& call, const Known& x) {
    using enum OpKind;
    require(x.rank() >= 3, "the rank is too low for an image");
    const OpKind kind = call.row->kind;
    const DType dtype = x.data->dtype;
    const std::int64_t channels = x.dims()[1];
    Ints kernel;
    if (kind == pool || kind == conv || kind == conv_transpose) {
      std::ranges::move(window_attributes(x, kernel), std::back_inserter(call.attributes));
    }
    if (kind == conv || kind == conv_transpose) {
      const std::int64_t groups = !call.bare && chance(4) ? channels : 1;
      const std::int64_t each = pick(sizes_);
      const bool up = kind == conv_transpose;
      kernel.insert(kernel.begin(), {up ? channels : groups * each, up ? each : channels / groups});
      call.attributes.push_back({"group", groups});
      take(call, kernel, dtype);
      if (call.has_more()) take(call, {groups * each}, dtype);
    } else if (kind == channelwise) {
      while (call.has_more()) take(call, numbers({channels}, dtype, 0.5, 2));
    } else if (among(call.name, " DepthToSpace SpaceToDepth LRN ")) {
      call.attributes.push_back({call.name == "LRN" ? "size" : "blocksize", 2});
    } else if (call.name == "Resize") {
      call.operands.emplace_back();
      std::vector<double> scales(x.rank(), 1);
      scales[between(2, x.rank() - 1)] = 2;
      take(call, make_tensor(DType::f32, {x.rank()}, scales));
    }
  }

  /// A branch or a loop that reads x, and gives a tensor of its type.
  Known control(Call& call, const Known& x) {
    require(is_float(x.data->dtype), "an op does not take its operand's type");
    const auto body = [](const char* attribute, const char* op, ValueId captured) {
      Body made{.attribute = attribute, .captured = {captured}};
      Graph& graph = made.graph;
      graph.captures = {graph.add_value({})};
      graph.outputs = {graph.add_value({})};
      graph.nodes.push_back({.op = op, .inputs = graph.captures, .outputs = graph.outputs});
      return made;
    };
    const ValueId other = take(call, x.dims(), x.data->dtype).id;
    require(call.operands.back().dims() == x.dims(), "the operands' shapes differ");
    if (call.name == "If") {
      const ValueId result = builder_.op("If", {leaf({}, DType::boolean).id});
      builder_.last_node().bodies = {body("then_branch", "Tanh", x.id),
                                     body("else_branch", "Neg", other)};
      return {result, x.data};
    }
    Body loop = body("body", "Sub", other);
    Graph& graph = loop.graph;
    graph.inputs = {graph.add_value({"trip", {DType::i64, Shape{}}}),
                    graph.add_value({"more", {DType::boolean, Shape{}}}),
                    graph.add_value({"state", {x.data->dtype}})};
    graph.nodes[0].inputs.push_back(graph.inputs[2]);
    if (chance(2)) {
      const Perm there = random_perm(x.rank());
      for (const Perm& perm : {there, inverted(there)}) {
        const std::vector<ValueId> read = std::exchange(graph.outputs, {graph.add_value({})});
        graph.nodes.push_back({.op = "Transpose",
                               .inputs = read,
                               .outputs = graph.outputs,
                               .attributes = {{"perm", perm}}});
      }
    }
    graph.outputs.insert(graph.outputs.begin(), graph.inputs[1]);
    const ValueId trips = constant(make_integers(DType::i64, {}, Ints{between(0, 3)})).id;
    const ValueId result = builder_.op("Loop", {trips, kNoValue, x.id});
    builder_.last_node().bodies = {std::move(loop)};
    return {result, x.data};
  }

  const rules::TensorEGraph& tensors_;
  std::int64_t data_kind_;
  // By the pattern's variable.
  std::map<rewrite::VariableId, Known> tensors_bound_;
  std::map<rewrite::VariableId, Perm> perms_bound_;
  std::map<rewrite::VariableId, Call> calls_bound_;
  Perm last_perm_;
};

}  // namespace

std::optional<Case> instantiate(const rewrite::Query& query, const rules::TensorEGraph& tensors,
                                std::uint64_t seed, std::string& obstacle) {
  constexpr std::uint64_t kAttempts = 32;
  const Ints common{11, 13, 17, 18, 21};
  const Ints newest{21, opset_version(tensors.dialect().opsets, "")};
  for (std::uint64_t attempt = 0; attempt < kAttempts; ++attempt) {
    try {
      const Ints& opsets = attempt < kAttempts / 2 ? common : newest;
      return Instantiator(tensors, seed * kAttempts + attempt, opsets).run(query.pattern);
    } catch (const InputError& error) {
      obstacle = error.what();
    }
  }
  return {};
}

}  // namespace untwist::check

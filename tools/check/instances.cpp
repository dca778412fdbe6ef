// A wish for a shape goes down the pattern, and real tensors come back up. What does not fit
// throws.
#include "tools/check/instances.hpp"

#include <map>

#include "engine/tensor/graphs.hpp"
#include "engine/tensor/interpreter/indexing.hpp"
#include "rules/language/notation.hpp"
#include "rules/language/vocabulary.hpp"
#include "tools/check/node_maker.hpp"

namespace untwist::check {
namespace {

using rewrite::kNoVariable;
using rewrite::Pattern;

class Instantiator final : NodeMaker {
 public:
  Instantiator(const rules::TensorEGraph& tensors, std::uint64_t seed, const Ints& opsets)
      : NodeMaker(seed, tensors.dialect().table, opsets),
        tensors_(tensors),
        data_kind_(between(0, kDataKinds - 1)),
        has_weights_(chance(3)) {
    for (const Opset& opset : tensors.dialect().opsets) {
      if (opset.domain.empty()) continue;
      opsets_.push_back(opset);
      builder_.import(opset.domain, opset.version);
    }
  }

  Case run(const rewrite::Query& query) {
    const Ints wish = random_dims(pick(Ints{1, 2, 2, 2, 3, 3, 3, 4, 4}));
    const DType dtype = chance(8) ? DType::i32 : DType::f32;
    builder_.output("out", term(&query.pattern, wish, dtype, {}, true).id);
    for (std::size_t k = 0; k < query.others.size(); ++k) {
      const Known made = term(&query.others[k], wish, dtype, {}, true);
      builder_.output("out" + std::to_string(k + 1), made.id);
    }
    return {builder_.finish(), inputs_};
  }

 private:
  static constexpr std::int64_t kMostElements = 600;

  Known term(const Pattern* pattern, const Ints& wish, DType dtype, const TensorPtr& data,
             bool is_first) override {
    if (pattern != nullptr && pattern->is_literal)
      return literal(*literals_.at(pattern), wish, dtype);
    const rewrite::VariableId variable = pattern == nullptr ? kNoVariable : pattern->variable;
    if (const auto bound = tensors_bound_.find(variable); bound != tensors_bound_.end()) {
      return bound->second;
    }
    require(product_of(wish) <= kMostElements, "the tensors grow too large");
    const Known made = pattern == nullptr || pattern->form != Pattern::Form::Node
                           ? (data ? constant(data) : leaf(wish, dtype, is_first))
                       : pattern->op == tensors_.ops().permute ? permute(*pattern, wish, dtype)
                                                               : node(*pattern, wish, dtype);
    if (variable != kNoVariable) tensors_bound_[variable] = made;
    return made;
  }

  Known leaf(const Ints& dims, DType dtype, bool is_first) {
    if (has_weights_ && !is_first) return constant(draw(random_, data_kind_, dims, dtype));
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
    Known x = term(&pattern.children[0], composed(wish, inverse_of(perm)), dtype, {}, true);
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
    const auto* written = dynamic_cast<const rules::NodeCondition*>(pattern.condition.get());
    Call call{&row, is_own ? row.name : row.equivalent, choose_operands(pattern, row),
              pattern.attribute.has_value() || (written != nullptr && written->is_exact)};
    if (written != nullptr) read_operands(call, pattern, *written);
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
    if (call.bare) {
      call.attributes.clear();
      call.lists.clear();
    }
    if (written != nullptr) conform(call, *written);
    for (const auto& [place, list] : call.lists) {
      call.operands.resize(std::max<std::size_t>(call.operands.size(), place));
      call.operands.insert(call.operands.begin() + place, list);
    }
    const auto made = results(call.results, row.name, call.operands, call.attributes, row.domain);
    // Nothing says how many operands another domain's op has, and a kernel ignores further ones.
    for (const Known& operand : call.operands) {
      require(row.kind != OpKind::elementwise || !operand.data ||
                  kernels::broadcast_dims(operand.dims(), made[0].dims()) == made[0].dims(),
              "the op does not read all its operands");
    }
    const std::int64_t size = made[0].data->size();
    require(size > 0 && size <= 4 * kMostElements, "a result is empty, or too large");
    return outer.attribute && is_result ? made[egraph::index(*outer.attribute) % made.size()]
                                        : pick(made);
  }

  /// Makes the call as its pattern has it written: with those attributes, and those gaps.
  void conform(Call& call, const rules::NodeCondition& written) {
    rules::Operation operation{{.op = call.row->name, .domain = call.row->domain}};
    operation.node.attributes = call.attributes;
    const std::string fault = written.brackets.set(operation, *call.row, table_);
    require(fault.empty(), fault);
    call.attributes = operation.node.attributes;
    for (const rules::LiftedOperand& list : operation.lifted) {
      call.lists[list.input] = constant(list.data());
    }
    if (call.gaps.empty() && !written.is_exact) return;
    std::erase_if(call.operands, [](const Known& each) { return each.id == kNoValue; });
    for (const std::int64_t gap : call.gaps) {
      if (gap < std::ssize(call.operands)) call.operands.emplace(call.operands.begin() + gap);
    }
  }

  /// Notes the call's gaps, and what each literal among its operands stands for.
  void read_operands(Call& call, const Pattern& pattern, const rules::NodeCondition& written) {
    auto child = pattern.children.begin();
    for (const rules::WrittenOperand& operand : written.operands) {
      if (operand.form == rules::WrittenOperand::Form::gap) {
        call.gaps.push_back(&operand - written.operands.data());
      } else {
        literals_[&*child++] = &operand;
      }
    }
  }

  /// A number may stand for a tensor that is broadcast.
  Known literal(const rules::WrittenOperand& written, const Ints& wish, DType dtype) {
    const TensorPtr data = written.data(dtype);
    require(data != nullptr, "a literal does not fit its type");
    if (!data->dims.empty() || chance(2)) return constant(data);
    return constant(numbers(wish, dtype, written.numbers[0], written.numbers[0]));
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
      const ValueId result = builder_.op("If", {leaf({}, DType::boolean, true).id});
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
        const ValueId read = std::exchange(graph.outputs[0], graph.add_value({}));
        graph.nodes.push_back(graphs::make_transpose(read, graph.outputs[0], perm));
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
  /// Whether each free operand after a node's first is a constant, as in most real models.
  bool has_weights_;
  std::map<const Pattern*, const rules::WrittenOperand*> literals_;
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
  const Ints common{7, 10, 11, 11, 13, 13, 17, 17, 18, 18, 19, 21, 21, 21, 24};
  const Ints newest{21, opset_version(tensors.dialect().opsets, "")};
  for (std::uint64_t attempt = 0; attempt < kAttempts; ++attempt) {
    try {
      const Ints& opsets = attempt < kAttempts / 2 ? common : newest;
      return Instantiator(tensors, seed * kAttempts + attempt, opsets).run(query);
    } catch (const InputError& error) {
      obstacle = error.what();
    }
  }
  return {};
}

}  // namespace untwist::check

#include "rules/language/notation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/tensor/attributes.hpp"

namespace untwist::rules {
namespace {

using OperandForm = WrittenOperand::Form;

WrittenOperand read_operand(const rewrite::Reader& reader, const rewrite::Syntax& syntax) {
  if (!is_written_out(syntax)) return {syntax.repeated ? OperandForm::run : OperandForm::term};
  if (syntax.repeated || syntax.brackets || syntax.binder)
    reader.fail(syntax.token, "this stands alone");
  if (is_gap(syntax)) return {OperandForm::gap};
  std::string_view rest = syntax.token.text;
  const bool is_list = rest.starts_with('[');
  WrittenOperand literal{is_list ? OperandForm::list : OperandForm::number, {}, Ints{}};
  if (is_list) rest = rest.substr(1, rest.size() - 2);
  for (constexpr std::string_view kBetween = ", \n\t";;) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(kBetween)));
    if (rest.empty()) return literal;
    const std::string_view word = rest.substr(0, rest.find_first_of(kBetween));
    const auto number = rewrite::parse_real(word);
    if (!number)
      reader.source().fail(word.data() - reader.source().text().data(), "expected a number");
    literal.numbers.push_back(*number);
    const auto integer = rewrite::parse_integer(word);
    if (!integer) literal.integers.reset();
    if (literal.integers) literal.integers->push_back(*integer);
    rest.remove_prefix(word.size());
  }
}

/// A place among the inputs that are not lifted, for each tensor operand.
std::vector<std::size_t> places_of(const Operation& operation, std::size_t count) {
  std::vector<std::size_t> places;
  for (std::size_t k = 0; k < count; ++k) {
    const auto input = static_cast<int>(operation.input_of(k));
    const auto is_before = [&](const LiftedOperand& each) { return each.input < input; };
    places.push_back(input - std::ranges::count_if(operation.lifted, is_before));
  }
  return places;
}

/// Whether a constant stands for a literal. One of many elements stands for a number only where it
/// is broadcast against an operand that has the result's shape, so that the number would do as
/// well.
bool stands_for(const TensorEGraph& tensors, const Site& reader, ClassId id,
                const WrittenOperand& literal) {
  if (tensors.facts(id).constancy < Constancy::computable) return false;
  const auto shape = tensors.type(id).shape;
  if (!shape) return false;
  if (literal.form == OperandForm::list) {
    if (*shape != Shape{std::ssize(literal.numbers)}) return false;
  } else if (!shape->empty()) {
    const auto operands = std::span(reader.types).first(reader.operand_count());
    const auto& whole = reader.types.back().shape;
    const bool broadcasts = reader.row->kind == OpKind::elementwise;
    if (broadcasts
            ? std::ranges::count(operands, whole, &TensorType::shape) <= (shape == whole ? 1 : 0)
            : element_count(*shape) != Dim(1)) {
      return false;
    }
  }
  const TensorPtr wanted = literal.data(tensors.facts(id).dtype);
  const TensorPtr data = wanted ? tensors.constants().evaluate(id) : nullptr;
  if (!data) return false;
  const auto is_same = [&](const auto& own, const auto& theirs) {
    return literal.form == OperandForm::list
               ? own == theirs
               : std::ranges::count(own, theirs[0]) == std::ssize(own);
  };
  return is_float(data->dtype) ? is_same(to_doubles(*data), to_doubles(*wanted))
                               : is_same(to_ints(*data), to_ints(*wanted));
}

/// Builds a node that has literals or gaps among its operands.
class NodeBuilder {
 public:
  NodeBuilder(TensorEGraph& tensors, std::vector<WrittenOperand> written)
      : tensors_(tensors), written_(std::move(written)) {}

  std::optional<rewrite::Value> operator()(egraph::EGraph& graph, rewrite::Arguments a) const {
    if (tensors_.row_of(a[0].as_operator().op) == nullptr) {
      tensors_.refuse("the op table has no such op at the model's opset");
      return {};
    }
    Operation operation = tensors_.operation_of(a[0].as_operator());
    std::vector<const WrittenOperand*> literals;
    std::vector<ClassId> operands = place(operation, a.subspan(1), literals);
    std::vector<DType> dtypes;
    for (const ClassId id : operands) {
      dtypes.push_back(id == egraph::kNoClass ? DType::unknown : tensors_.facts(id).dtype);
    }
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (literals[k] == nullptr) continue;
      dtypes[k] = fitting_type(operation, dtypes, k);
      const TensorPtr data = literals[k]->data(dtypes[k]);
      if (!data) {
        tensors_.refuse(fmt::format("operand {} does not fit in {}", k, dtype_name(dtypes[k])));
        return {};
      }
      operands[k] = tensors_.add_constant(data);
    }
    return graph.add(tensors_.head_of(operation), operands).id;
  }

 private:
  /// Gives the operands, with kNoClass for each literal. Gaps replace those that the op had.
  std::vector<ClassId> place(Operation& operation, rewrite::Arguments terms,
                             std::vector<const WrittenOperand*>& literals) const {
    const std::size_t in_run =
        terms.size() - std::ranges::count(written_, OperandForm::term, &WrittenOperand::form);
    std::vector<ClassId> operands;
    std::vector<int> gaps;
    Operation no_gaps = operation;
    no_gaps.omitted.clear();
    for (const WrittenOperand& each : written_) {
      if (each.form == OperandForm::gap) {
        gaps.push_back(static_cast<int>(no_gaps.input_of(operands.size() + gaps.size())));
        continue;
      }
      for (std::size_t k = 0; k < (each.form == OperandForm::run ? in_run : 1); ++k) {
        literals.push_back(each.is_literal() ? &each : nullptr);
        operands.push_back(each.is_literal() ? egraph::kNoClass : terms.front().as_class());
        if (!each.is_literal()) terms = terms.subspan(1);
      }
    }
    if (gaps.empty() || operands.empty()) return operands;
    operation.omitted = gaps;
    auto last = static_cast<int>(operation.input_of(operands.size() - 1));
    for (const LiftedOperand& lifted : operation.lifted) last = std::max(last, lifted.input);
    std::erase_if(operation.omitted, [&](int gap) { return gap > last; });
    return operands;
  }

  /// The first that the op allows for operand `k`: another operand's, f32, i64 or bool.
  DType fitting_type(const Operation& operation, std::vector<DType> dtypes, std::size_t k) const {
    std::vector<DType> choices = dtypes;
    std::erase_if(choices, [](DType each) { return !is_numeric(each); });
    choices.insert(choices.end(), {DType::f32, DType::i64, DType::boolean});
    const std::int64_t opset = opset_version(tensors_.dialect().opsets, "");
    for (const DType choice : choices) {
      dtypes[k] = choice;
      if (schema_fault(operation, dtypes, {}, opset).empty()) return choice;
    }
    return choices.front();
  }

  TensorEGraph& tensors_;
  std::vector<WrittenOperand> written_;
};

class TensorNotation final : public rewrite::Notation {
 public:
  explicit TensorNotation(TensorEGraph& tensors) : tensors_(tensors) {}

  std::shared_ptr<const rewrite::Condition> condition(const rewrite::Reader& reader,
                                                      const rewrite::WrittenNode& node) override {
    auto made = std::make_shared<NodeCondition>(tensors_);
    made->brackets = brackets_of(reader, node);
    made->operands = operands_of(reader, node);
    made->is_exact = node.head.is(rewrite::Token::Kind::Word);
    return made;
  }

  rewrite::Function attribute_setter(const rewrite::Reader& reader,
                                     const rewrite::WrittenNode& node) override {
    Brackets brackets = brackets_of(reader, node);
    if (brackets.layout()) {
      reader.fail(*node.head.brackets, "a layout has an order for each operand and result",
                  "take that of a matched node, with (in-layout OP ?f)");
    }
    const auto call = [&tensors = tensors_, brackets = std::move(brackets)](
                          egraph::EGraph&, rewrite::Arguments a) -> std::optional<rewrite::Value> {
      const OpRow* row = tensors.row_of(a[0].as_operator().op);
      std::string fault = "the op table has no such op at the model's opset";
      if (row != nullptr) {
        Operation operation = tensors.operation_of(a[0].as_operator());
        fault = operation.instance != 0 ? "no rule can change a node that is never merged"
                                        : brackets.set(operation, *row, tensors.dialect().table);
        if (fault.empty()) return tensors.head_of(operation);
      }
      tensors.refuse(std::move(fault));
      return {};
    };
    return {
        std::string(node.head.token.text), {rewrite::kOperatorType}, rewrite::kOperatorType, call};
  }

  rewrite::Function builder(const rewrite::Reader& reader,
                            const rewrite::WrittenNode& node) override {
    if (std::ranges::count(node.operands, true, &rewrite::Syntax::repeated) > 1) {
      reader.fail(node.head.token, "beside a literal or a gap, a node has at most one run");
    }
    return {std::string(node.head.token.text),
            {rewrite::kOperatorType},
            rewrite::kClassType,
            NodeBuilder(tensors_, operands_of(reader, node)),
            rewrite::kClassType};
  }

 private:
  Brackets brackets_of(const rewrite::Reader& reader, const rewrite::WrittenNode& node) const {
    if (!node.head.brackets) return {};
    if (node.op && tensors_.language().op(*node.op).attribute) {
      reader.fail(*node.head.brackets, "this op has no attributes");
    }
    return {reader.source(), node.head.brackets->text,
            node.op ? std::string_view(tensors_.language().op(*node.op).name) : ""};
  }

  std::vector<WrittenOperand> operands_of(const rewrite::Reader& reader,
                                          const rewrite::WrittenNode& node) const {
    const OpRow* row = node.op ? tensors_.row_of(*node.op) : nullptr;
    const bool is_plain = node.head.is(rewrite::Token::Kind::Word) && !node.head.brackets;
    std::vector<WrittenOperand> all;
    for (const rewrite::Syntax& syntax : node.operands) {
      const auto place = static_cast<int>(all.size());
      const bool follows_run = std::ranges::count(all, OperandForm::run, &WrittenOperand::form) > 0;
      const WrittenOperand& operand = all.emplace_back(read_operand(reader, syntax));
      if (operand.form == OperandForm::term || operand.form == OperandForm::run) continue;
      if (node.op && tensors_.language().op(*node.op).attribute) {
        reader.fail(syntax.token, "this op's operand is a term");
      }
      if (operand.form == OperandForm::gap && follows_run) {
        reader.fail(syntax.token, "a gap cannot follow a run");
      }
      if (operand.is_literal() && is_plain && row != nullptr &&
          (row->axes.input == place || row->extents.input == place)) {
        reader.fail(
            syntax.token, "a list of axes or sizes counts as an attribute",
            fmt::format("write {}[${}={}]", node.head.token.text, place, syntax.token.text));
      }
    }
    return all;
  }

  TensorEGraph& tensors_;
};

}  // namespace

TensorPtr WrittenOperand::data(DType dtype) const {
  const Ints dims = form == Form::list ? Ints{std::ssize(numbers)} : Ints{};
  if (is_float(dtype)) return make_tensor(dtype, dims, numbers);
  if (!is_integer(dtype) && dtype != DType::boolean) return nullptr;
  Ints whole = integers.value_or(Ints());
  for (std::size_t k = whole.size(); k < numbers.size(); ++k) {
    constexpr double kLargestExact = 0x1p53;
    if (std::abs(numbers[k]) > kLargestExact || numbers[k] != std::trunc(numbers[k]))
      return nullptr;
    whole.push_back(static_cast<std::int64_t>(numbers[k]));
  }
  const TensorPtr made = make_integers(dtype, dims, whole);
  return to_ints(*made) == whole ? made : nullptr;
}

std::string NodeCondition::mismatch(NodeId node, std::span<const ClassId> literals) const {
  const SiteId id = tensors.site_of(node);
  if (id == kNoSite || tensors.site(id).row == nullptr) return "the op table does not have its op";
  const Site& site = tensors.site(id);
  std::string fault = brackets.mismatch(site, tensors.dialect().table, is_exact);
  if (!fault.empty()) return fault;
  const bool places_matter =
      is_exact || std::ranges::count(operands, OperandForm::gap, &WrittenOperand::form) > 0;
  const std::vector<std::size_t> places = places_of(site.operation, site.operand_count());
  for (std::size_t written = 0, k = 0; places_matter && written < operands.size(); ++written) {
    if (operands[written].form == OperandForm::run) break;
    const bool is_given = k < places.size() && places[k] == written;
    if (is_given == (operands[written].form == OperandForm::gap)) {
      return fmt::format("its operand {} is {}", written, is_given ? "given" : "left out");
    }
    k += is_given ? 1 : 0;
  }
  for (std::size_t written = 0; written < operands.size(); ++written) {
    if (!operands[written].is_literal()) continue;
    if (!stands_for(tensors, site, literals.front(), operands[written])) {
      return fmt::format("its operand {} is not that constant", written);
    }
    literals = literals.subspan(1);
  }
  return {};
}

std::shared_ptr<rewrite::Notation> make_notation(TensorEGraph& tensors) {
  return std::make_shared<TensorNotation>(tensors);
}

}  // namespace untwist::rules

// Terms as they are typed at the prompt.
#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/notation.hpp"
#include "engine/rewrite/syntax.hpp"
#include "engine/tensor/perm.hpp"
#include "rules/language/brackets.hpp"
#include "tools/sandbox/workbench.hpp"

namespace untwist::sandbox {
namespace {

using egraph::ClassId;
using egraph::Operator;

class TermReader {
 public:
  TermReader(Workbench& bench, Line& line)
      : bench_(bench),
        line_(line),
        tensors_(bench.tensors()),
        names_(bench.language(), line.source()) {}

  ClassId term(std::size_t depth) {
    const std::string_view first = line_.take();
    if (first.empty() || first == ")") line_.fail(first, "expected a term");
    if (first != "(") return leaf(first);
    if (depth == rewrite::kMaxNesting) {
      line_.fail(first, fmt::format("nested more than {} deep", rewrite::kMaxNesting));
    }
    const std::string_view word = line_.take();
    if (word.empty() || word == "(" || word == ")") line_.fail(word, "expected an op");
    const rewrite::Token name = token(word.substr(0, word.find('[')));
    Operator head{names_.op(name, line_.peek() == ")")};
    const std::optional<rewrite::Type> sort = bench_.language().op(head.op).attribute;
    std::vector<ClassId> children;
    std::vector<egraph::TermId> exact;
    std::vector<rewrite::Syntax> operands;
    std::string_view attribute;
    while (line_.peek() != ")") {
      if (line_.at_end()) line_.fail(first, "this parenthesis is never closed");
      if (sort && is_last_argument()) {
        attribute = line_.take();
      } else if (at_written_operand() && !sort) {
        operands.push_back({token(line_.take())});
      } else {
        children.push_back(term(depth + 1));
        operands.emplace_back();
        if (const egraph::History* history = bench_.graph().history()) {
          exact.push_back(history->spelling(bench_.graph().find(children.back())));
        }
      }
    }
    line_.take();
    if (sort && attribute.empty()) names_.fail_no_attribute(name, head.op);
    names_.check_arity(name, head.op,
                       operands.size() - std::ranges::count_if(operands, rewrite::is_gap));
    if (name.text != word) head = with_attributes(head, word);
    if (operands.size() > children.size()) return written_node(name, head, operands, children);
    if (sort && head.op == tensors_->ops().permute) return permute(children[0], attribute);
    if (sort) head.attr = names_.attribute(token(attribute), *sort);
    if (is_movement(head.op) && bench_.graph().lookup(head, children) == egraph::kNoNode) {
      line_.fail(name.text, fmt::format("each {} is a permute here", name.text),
                 "write (permute x [1 0])");
    }
    return node(name.text, head, children, exact);
  }

 private:
  rewrite::Token token(std::string_view text) const {
    using Kind = rewrite::Token::Kind;
    const bool quoted = text.size() > 1 && (text[0] == '[' || text[0] == '"');
    return {quoted ? Kind::Quoted : Kind::Word, text, line_.offset(text)};
  }

  /// No rule would know such a node for the permute that it equals.
  bool is_movement(egraph::OpId op) const {
    const OpRow* row = tensors_ == nullptr ? nullptr : tensors_->row_of(op);
    return row != nullptr && (row->kind == OpKind::transpose || row->kind == OpKind::view);
  }

  /// A tensor's name may be a number too, and then comes first.
  bool at_written_operand() const {
    const std::string_view word = line_.peek();
    return tensors_ != nullptr && !bench_.names().contains(std::string(word)) &&
           rewrite::is_written_out({token(word)});
  }

  bool is_last_argument() const {
    Line ahead = line_;
    return ahead.take() != "(" && ahead.peek() == ")";
  }

  ClassId leaf(std::string_view word) {
    if (word.starts_with('?')) {
      line_.fail(word, "a term has no variables", "'matches' takes a pattern");
    }
    if (const auto id = word[0] == '%' ? rewrite::parse_integer(word.substr(1)) : std::nullopt) {
      if (*id < 0 || static_cast<std::size_t>(*id) >= bench_.graph().class_id_count()) {
        line_.fail(word, fmt::format("there is no class {}", word));
      }
      return as_first_made(ClassId{static_cast<std::uint32_t>(*id)});
    }
    if (tensors_ == nullptr) {
      const Operator head{names_.op(token(word), true)};
      names_.check_arity(token(word), head.op, 0);
      return node(word, head, {});
    }
    const std::string name = unquoted(word);
    const auto found = bench_.names().find(name);
    if (found != bench_.names().end()) return as_first_made(found->second);
    std::vector<std::string> known;
    for (const auto& entry : bench_.names()) known.push_back(entry.first);
    line_.fail(word, fmt::format("the graph has no tensor '{}'", name), suggest(name, known));
  }

  /// Where history is recorded, each node is made in a class with its own number. The class is to
  /// stand for that node's term.
  ClassId as_first_made(ClassId id) {
    if (egraph::History* history = bench_.graph().history()) {
      history->choose_spelling(bench_.graph().find(id),
                               history->term_of(egraph::NodeId{index(id)}));
    }
    return id;
  }

  /// `exact` has the children as they were written, if history is recorded.
  ClassId node(std::string_view name, Operator head, const std::vector<ClassId>& children,
               const std::vector<egraph::TermId>& exact = {}) {
    if (const egraph::Added added = bench_.graph().add(head, children)) {
      egraph::History* history = bench_.graph().history();
      if (!exact.empty())
        history->choose_spelling(added.id, history->instance(added.node, head, exact));
      return added.id;
    }
    std::string types;
    for (const ClassId child : children) types += (types.empty() ? "" : ", ") + type_of(child);
    line_.fail(name, fmt::format("'{}' is not valid on {}", name, types.empty() ? "this" : types));
  }

  std::string type_of(ClassId id) const {
    return to_string(tensors_->type(id), tensors_->symbols());
  }

  /// One that the e-graph has and prints so, or else a new one. That gets the real movement, so
  /// that the e-graph needs no literal twins.
  ClassId permute(ClassId operand, std::string_view attribute) {
    const rewrite::Literal literal = names_.literal(token(attribute));
    const rewrite::Sort& movements = bench_.language().sort(tensors_->movement_sort());
    std::optional<Operator> known;
    bench_.graph().for_each_use(operand, [&](egraph::Use use) {
      const Operator head = bench_.graph().head(use.node);
      if (head.op == tensors_->ops().permute && movements.print(head.attr) == literal) {
        known = head;
      }
    });
    if (known) return node(attribute, *known, {operand});
    const auto* perm = std::get_if<Perm>(&literal);
    const TensorType type = tensors_->type(operand);
    if (perm == nullptr || !is_permutation(*perm) || !type.shape ||
        perm->size() != type.shape->size() || !rules::is_movable(*type.shape)) {
      line_.fail(attribute, "this is no permutation of the axes of " + type_of(operand));
    }
    const egraph::AttrId move = tensors_->moves().transpose(tensors_->facts(operand).shape, *perm);
    if (tensors_->moves().is_identity(move)) return operand;
    return node(attribute, {tensors_->ops().permute, move}, {operand});
  }

  /// `word` is Op[...]: as the e-graph prints one of its own, or with a text graph's attributes.
  Operator with_attributes(Operator plain, std::string_view word) {
    const std::string_view list = word.substr(word.find('['));
    if (tensors_ == nullptr || bench_.language().op(plain.op).attribute) {
      line_.fail(list, "this op has no attributes");
    }
    if (!list.ends_with(']')) line_.fail(list, "this bracket is never closed");
    const egraph::EGraph& graph = bench_.graph();
    for (const egraph::NodeId each : graph.nodes()) {
      const Operator head = graph.head(each);
      if (head.op == plain.op && bench_.printer().head(head) == word) return head;
    }
    const rules::Brackets brackets(line_.source(), list, bench_.language().op(plain.op).name);
    if (brackets.layout()) line_.fail(list, "the e-graph has no such op in this layout");
    const OpRow* row = tensors_->row_of(plain.op);
    if (row == nullptr) line_.fail(word, "the op table has no such op at the model's opset");
    rules::Operation operation = tensors_->operation_of(plain);
    const std::string fault = brackets.set(operation, *row, tensors_->dialect().table);
    if (!fault.empty()) line_.fail(list, fault);
    return tensors_->head_of(operation);
  }

  /// A node that has literals or gaps among its operands, as a rule would build it.
  ClassId written_node(const rewrite::Token& name, Operator head,
                       std::span<const rewrite::Syntax> operands,
                       const std::vector<ClassId>& terms) {
    const rewrite::Function build =
        bench_.language().notation()->builder(names_, {{}, {name}, operands});
    std::vector<rewrite::Value> arguments{head};
    arguments.insert(arguments.end(), terms.begin(), terms.end());
    const auto made = build.call(bench_.graph(), arguments);
    if (made && made->as_class() != egraph::kNoClass) return made->as_class();
    line_.fail(name.text,
               fmt::format("'{}' is not valid: {}", name.text, tensors_->take_refusal()));
  }

  Workbench& bench_;
  Line& line_;
  rules::TensorEGraph* tensors_;
  /// Only to resolve names and literals, with a rule file's diagnostics.
  rewrite::Reader names_;
};

}  // namespace

ClassId read_term(Workbench& bench, Line& line) { return TermReader(bench, line).term(0); }

}  // namespace untwist::sandbox

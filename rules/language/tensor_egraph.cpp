#include "rules/language/tensor_egraph.hpp"

#include <algorithm>

#include "engine/tensor/graphs.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "engine/tensor/perm.hpp"
#include "rules/language/notation.hpp"
#include "rules/language/vocabulary.hpp"

namespace untwist::rules {

using egraph::Added;
using egraph::index;
using egraph::kNoNode;
using egraph::Operator;
using rewrite::Literal;

namespace {

std::optional<AttrId> parse_number(const Literal& literal) {
  const auto* number = std::get_if<std::int64_t>(&literal);
  if (number == nullptr || *number < 0 || *number > 0xFFFFFFFF) return {};
  return AttrId{static_cast<std::uint32_t>(*number)};
}

Literal print_number(AttrId attr) { return std::int64_t{index(attr)}; }

Literal print_move(const Moves& moves, const SymbolTable& symbols, AttrId id) {
  const Move& move = moves[id];
  if (moves.is_literal(id)) return move.literal;
  const Shape& to = moves.shape(move.to);
  if (auto perm = whole_axes(move.shuffle, moves.shape(move.from), to)) return *perm;
  std::string text;
  if (!move.shuffle.empty()) {
    const Shape perm(move.shuffle.perm.begin(), move.shuffle.perm.end());
    text = symbols.to_string(view(move.shuffle.factors)) + " by " + symbols.to_string(perm) + " ";
  }
  return text + "to " + symbols.to_string(to);
}

}  // namespace

TensorEGraph::TensorEGraph(const Dialect& dialect, SymbolTable& symbols, const Caps& caps,
                           unsigned threads)
    : dialect_(dialect),
      symbols_(symbols),
      caps_(caps),
      constants_(*this, threads),
      attributes_(1) {
  attribute_ids_.intern("");
  declare_sorts_and_ops();
}

void TensorEGraph::declare_sorts_and_ops() {
  const auto parse_move = [this](const Literal& literal) -> std::optional<AttrId> {
    const auto* perm = std::get_if<Perm>(&literal);
    if (perm == nullptr || perm->empty() || !is_permutation(*perm)) return {};
    return moves_.literal(*perm);
  };
  movement_sort_ = language_.add_attribute_sort(
      {"movement", parse_move, [this](AttrId id) { return print_move(moves_, symbols_, id); }});
  const auto parse_list = [this](const Literal& literal) -> std::optional<AttrId> {
    const auto* numbers = std::get_if<std::vector<std::int64_t>>(&literal);
    if (numbers == nullptr) return {};
    return list({numbers->begin(), numbers->end()}).as_attr();
  };
  list_sort_ = language_.add_attribute_sort({"list", parse_list});
  language_.set_notation(make_notation(*this));
  const auto no_literal = [](const Literal&) { return std::optional<AttrId>(); };
  plan_sort_ = language_.add_attribute_sort({"plan", no_literal, print_number});
  const auto number = language_.add_attribute_sort({"index", parse_number, print_number});
  const auto key = language_.add_attribute_sort({"key", no_literal, print_number});
  ops_ = {
      .permute = language_.add_op({"permute", 1, 1, movement_sort_}),
      .result = language_.add_op({"result", 1, 1, number}),
      .permute_each = language_.add_op({"permute-each", 1, 1, plan_sort_}),
      .value = language_.add_op({"value", 0, 0, key}),
      .evaluated = language_.add_op({"evaluated", 0, 0, key}),
      .sizes = language_.add_op({"sizes", 0, 0, key}),
  };
  for (const OpRow& row : dialect_.table.rows()) op_id(row.domain, row.name);
}

OpId TensorEGraph::op_id(const std::string& domain, const std::string& op) {
  std::string name = qualified_name(domain, op);
  // A model's op may be named as one of the language's own.
  for (; const auto known = language_.find_op(name); name += '\'') {
    if (index(*known) < op_names_.size() && op_names_[index(*known)].op == op) return *known;
  }
  const OpRow* row = dialect_.row(domain, op);
  const OperandCount count = row == nullptr ? OperandCount{} : tensor_operand_count(*row);
  const OpId id = language_.add_op({name, count.least, count.most});
  op_names_.resize(index(id) + 1);
  op_names_.back() = {domain, op, row};
  return id;
}

const OpRow* TensorEGraph::row_of(OpId op) const {
  return index(op) < op_names_.size() ? op_names_[index(op)].row : nullptr;
}

Operator TensorEGraph::head_of(const Operation& operation) {
  const auto [attr, added] = attribute_ids_.intern(operation.attribute_key());
  if (added) attributes_.push_back(operation);
  return {op_id(operation.node.domain, operation.node.op), AttrId{attr}};
}

Operation TensorEGraph::operation_of(Operator head) const {
  Operation operation = attributes_[index(head.attr)];
  operation.node.domain = op_names_[index(head.op)].domain;
  operation.node.op = op_names_[index(head.op)].op;
  return operation;
}

TensorType TensorEGraph::type(ClassId id) const {
  const Facts& known = facts(id);
  if (known.shape == kNoShape) return {known.dtype};
  return {known.dtype, moves_.shape(known.shape)};
}

TensorPtr TensorEGraph::stored_data(ClassId id) const {
  const NodeId witness = facts(id).witness;
  return graph_.op(witness) == ops_.value ? leaf(witness).data : nullptr;
}

TensorPtr TensorEGraph::known_data(ClassId id) const {
  return facts(id).constancy >= Constancy::computable ? constants_.evaluate(id) : nullptr;
}

Facts TensorEGraph::facts_of(const TensorType& type, Constancy constancy) {
  return {type.dtype, constancy, moves_.intern(type.shape)};
}

/// What the op's result is, at best.
Constancy TensorEGraph::best_constancy(const Site& site) const {
  const Operation& operation = site.operation;
  const auto is_known = [](const LiftedOperand& each) { return is_static(each.elements); };
  if (operation.instance != 0 || !std::ranges::all_of(operation.lifted, is_known) ||
      std::ranges::count(site.constancy, Constancy::live) > 0) {
    return Constancy::live;
  }
  const TensorType& result = site.types.back();
  const bool small = operation.results.size() == 1 && result.shape && is_static(*result.shape) &&
                     byte_size(result.dtype, *result.shape) <= caps_.computed_bytes;
  Small<DType> dtypes;
  for (const TensorType& type : site.types) dtypes.push_back(type.dtype);
  return small && site.row != nullptr && may_fold(operation.node, view(dtypes), false)
             ? Constancy::computable
             : Constancy::fixed;
}

SiteId TensorEGraph::intern(Site site) {
  const Operator head = head_of(site.operation);
  std::string key;
  key.reserve(64);
  append_key(key, head);
  for (const TensorType& each : site.types) {
    append_key(key, each.dtype);
    append_key(key, moves_.intern(each.shape));
  }
  for (const Constancy constancy : site.constancy) append_key(key, constancy);
  const auto [id, added] = site_ids_.intern(key);
  if (added) {
    const bool single = site.operation.results.size() == 1;
    Facts result = facts_of(single ? site.types.back() : TensorType{}, best_constancy(site));
    if (!single) result.tuple = SiteId{id};
    sites_.push_back({std::move(site), head, result});
  }
  return SiteId{id};
}

Added TensorEGraph::add(SiteId site, std::span<const ClassId> operands, NodeId origin) {
  pending_ = {site, origin};
  const Added added = graph_.add(sites_[index(site)].head, operands);
  pending_ = {kNoSite, kNoNode};
  return added;
}

Added TensorEGraph::add_result(ClassId tuple, std::size_t k) {
  return graph_.add({ops_.result, AttrId{static_cast<std::uint32_t>(k)}}, {tuple});
}

Added TensorEGraph::add_leaf(Leaf leaf) {
  leaves_.push_back(std::move(leaf));
  return graph_.add({ops_.value, AttrId{static_cast<std::uint32_t>(leaves_.size() - 1)}});
}

ClassId TensorEGraph::add_constant(const TensorPtr& data) {
  const std::size_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(data->bytes.data()), data->bytes.size()});
  for (auto [at, end] = made_constants_.equal_range(hash); at != end; ++at) {
    const Tensor& known = *leaf(at->second).data;
    if (known.dtype == data->dtype && known.dims == data->dims && known.strings == data->strings &&
        std::ranges::equal(known.bytes, data->bytes)) {
      return graph_.class_of(at->second);
    }
  }
  const Added added = add_leaf({kNoValue, TensorType::of(*data), data});
  made_constants_.emplace(hash, added.node);
  return added.id;
}

Added TensorEGraph::add_sizes(const LiftedOperand& sizes) {
  std::string key{static_cast<char>(sizes.dtype), static_cast<char>(sizes.scalar)};
  append_key(key, moves_.intern(sizes.elements));
  const auto [id, added] = size_ids_.intern(key);
  if (added) sizes_.push_back(sizes);
  return graph_.add({ops_.sizes, AttrId{id}});
}

std::uint32_t TensorEGraph::add_instance(std::vector<Body> bodies) {
  instances_.push_back(std::move(bodies));
  return static_cast<std::uint32_t>(instances_.size() - 1);
}

/// Runs inference on a graph of just this node.
SiteId TensorEGraph::infer_site(Operator head, std::span<const ClassId> operands) {
  if (index(head.op) >= op_names_.size() || op_names_[index(head.op)].op.empty()) return kNoSite;
  Site site{operation_of(head)};
  if (site.operation.instance != 0 && !bodies(site.operation.instance).empty()) return kNoSite;
  Graph one;
  std::vector<ValueId> values;
  for (const ClassId operand : operands) {
    values.push_back(one.add_value({{}, type(operand), stored_data(operand)}));
    if (!one.values.back().constant) one.inputs.push_back(values.back());
    site.types.push_back(type(operand));
    site.constancy.push_back(facts(operand).constancy);
  }
  const auto list = [&](const LiftedOperand& lifted) {
    if (const TensorPtr data = lifted.data()) return one.add_constant(data);
    return one.inputs.emplace_back(one.add_value({{}, lifted.type()}));
  };
  const Node node = site.operation.unlift(values, list, [&](auto) { return one.add_value({}); });
  one.nodes.push_back(node);
  try {
    infer_types(one, dialect_.opsets, symbols_, dialect_.table);
  } catch (const InputError& error) {
    refuse(error.what());
    return kNoSite;
  }
  std::ranges::move(graphs::types_of(one, node.outputs), std::back_inserter(site.types));
  site.row = dialect_.table.find(node, dialect_.opsets);
  if (site.row == nullptr && site.operation.instance == 0) {
    refuse("opset " + std::to_string(opset_version(dialect_.opsets, node.domain)) +
           " does not have " + node.op);
    return kNoSite;
  }
  if (site.row != nullptr) site.axes = working_axes(one, node, *site.row);
  return intern(std::move(site));
}

bool TensorEGraph::admits(const egraph::EGraph&, Operator head, std::span<const ClassId> children) {
  if (head.op == ops_.permute) {
    const ShapeId shape = facts(children[0]).shape;
    if (shape == kNoShape) return false;
    const Move& move = moves_[head.attr];
    if (move.from != kNoShape) return move.from == shape;
    return moves_.shape(shape).size() == move.literal.size() && is_movable(moves_.shape(shape));
  }
  if (head.op == ops_.result) {
    const SiteId tuple = facts(children[0]).tuple;
    return tuple != kNoSite && index(head.attr) < site(tuple).operation.results.size();
  }
  if (head.op == ops_.permute_each) return facts(children[0]).tuple != kNoSite;
  if (head.op == ops_.value || head.op == ops_.evaluated || head.op == ops_.sizes) return true;
  if (pending_.site == kNoSite) pending_.site = infer_site(head, children);
  return pending_.site != kNoSite;
}

Constancy TensorEGraph::least_constancy(NodeId node) const {
  Constancy least = Constancy::stored;
  for (const ClassId child : graph_.children(node)) least = std::min(least, facts(child).constancy);
  return least;
}

Facts TensorEGraph::facts_of(NodeId node) {
  const auto [op, attr] = graph_.head(node);
  if (op == ops_.value) {
    return facts_of(leaf(node).type, leaf(node).data ? Constancy::stored : Constancy::live);
  }
  if (op == ops_.evaluated) return facts(ClassId{index(attr)});
  if (op == ops_.sizes) {
    const bool known = is_static(sizes(node).elements);
    return facts_of(sizes(node).type(), known ? Constancy::stored : Constancy::live);
  }
  if (site_of(node) != kNoSite) {
    Facts result = sites_[index(site_of(node))].result;
    result.constancy = std::min(result.constancy, least_constancy(node));
    return result;
  }
  Facts result = facts(graph_.children(node)[0]);
  if (op == ops_.permute) {
    const bool literal = moves_.is_literal(attr);
    result.shape = moves_[literal ? moves_.transpose(result.shape, moves_[attr].literal) : attr].to;
  } else if (op == ops_.result) {
    const Site& tuple = site(result.tuple);
    result = facts_of(tuple.types[tuple.operand_count() + index(attr)], result.constancy);
  } else {
    result.tuple = kNoSite;  // It gets one from the class that it is merged with.
  }
  return result;
}

void TensorEGraph::make(const egraph::EGraph&, NodeId node, ClassId) {
  nodes_.push_back({pending_.site, pending_.origin == kNoNode ? node : pending_.origin});
  pending_ = {kNoSite, kNoNode};
  Facts fresh = facts_of(node);
  if (graph_.op(node) != ops_.evaluated) {
    fresh.witness = node;
    fresh.stamp = ++stamp_;
  }
  facts_.push_back(fresh);
}

egraph::Analysis::Merged TensorEGraph::merge(const egraph::EGraph&, ClassId into, ClassId from) {
  Facts& kept = facts_[index(into)];
  const Facts& other = facts_[index(from)];
  if ((kept.dtype != other.dtype || kept.shape != other.shape) &&
      contradict(type(into), type(from))) {
    throw egraph::Contradiction("it makes " + to_string(type(into), symbols_) + " equal to " +
                                to_string(type(from), symbols_));
  }
  const Merged changed{other.constancy > kept.constancy, kept.constancy > other.constancy};
  if (changed.into_changed || (!changed.from_changed && other.stamp < kept.stamp)) {
    kept.constancy = other.constancy;
    kept.witness = other.witness;
    kept.stamp = other.stamp;
  }
  if (kept.shape == kNoShape) kept.shape = other.shape;
  if (kept.dtype == DType::unknown) kept.dtype = other.dtype;
  if (kept.tuple == kNoSite) kept.tuple = other.tuple;
  return changed;
}

bool TensorEGraph::update(const egraph::EGraph&, NodeId node, ClassId owner) {
  const Constancy now = facts_of(node).constancy;
  Facts& known = facts_[index(graph_.find(owner))];
  if (now <= known.constancy) return false;
  known.constancy = now;
  known.witness = node;
  known.stamp = ++stamp_;
  return true;
}

void TensorEGraph::add_literal_twins() {
  const std::vector<AttrId>& literals = moves_.literals();
  if (literals.empty()) return;
  if (std::exchange(twinned_literals_, literals.size()) != literals.size()) twinned_nodes_ = 0;
  for (; twinned_nodes_ < graph_.node_id_count(); ++twinned_nodes_) {
    const NodeId node{static_cast<std::uint32_t>(twinned_nodes_)};
    if (graph_.op(node) != ops_.permute || !graph_.is_live(node)) continue;
    const ClassId operand = graph_.children(node)[0];
    const ShapeId shape = facts(operand).shape;
    for (const AttrId literal : literals) {
      if (moves_[literal].literal.size() != moves_.shape(shape).size()) continue;
      const AttrId real = moves_.transpose(shape, moves_[literal].literal);
      if (graph_.attr(node) != literal && graph_.attr(node) != real) continue;
      const AttrId twin = graph_.attr(node) == literal ? real : literal;
      if (const Added added = graph_.add({ops_.permute, twin}, {operand})) {
        graph_.merge(graph_.class_of(node), added.id);
      }
    }
  }
}

}  // namespace untwist::rules

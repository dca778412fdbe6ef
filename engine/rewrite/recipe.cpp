#include "engine/rewrite/recipe.hpp"

#include <algorithm>
#include <numeric>

namespace untwist::rewrite {

using egraph::Internals;
using Form = Expression::Form;

/// The working table for one batch.
class Recipe::Batch {
 public:
  /// Some of its rows.
  struct Choice {
    std::array<std::uint32_t, kBatch> rows;
    std::size_t count = 0;

    void choose_first(std::size_t how_many) {
      count = how_many;
      std::iota(rows.begin(), rows.end(), 0);
    }
    std::span<const std::uint32_t> chosen() const { return {rows.data(), count}; }
  };

  Batch(const Code& code, const std::uint32_t* rows, std::size_t count, Rows& scratch) {
    scratch.cover(code.slot_of_step(code.steps.size()) * kBatch, 0);
    table_ = scratch.data();
    const std::size_t width = code.width;
    for (Slot slot = 0; slot < width; ++slot) {
      std::uint32_t* words = column(slot);
      for (std::size_t row = 0; row < count; ++row) words[row] = rows[row * width + slot];
    }
    std::fill_n(column(code.zeros()), count, 0);
  }

  std::uint32_t* column(Slot slot) const { return table_ + slot * kBatch; }

  Internals::Key key(const Build& step, std::size_t row) const {
    return {step.tag,
            AttrId{step.attr | column(step.attr_slot)[row]},
            {ClassId{column(step.children[0])[row]}, ClassId{column(step.children[1])[row]}}};
  }

  /// Keeps the rows whose node exists, and writes its class to `result`. The others go to `absent`.
  void look_up(const EGraph& graph, Build step, Slot result, Choice& choice, Choice& absent) const {
    std::array<std::uint32_t, kBatch> hashes;
    std::array<NodeId, kBatch> guesses;
    const std::size_t count = choice.count;
    for (std::size_t i = 0; i < count; ++i) {
      hashes[i] = Internals::hash(key(step, choice.rows[i]));
      Internals::table(graph).prefetch(hashes[i]);
    }
    // Both lists are written for each row, as which it is in cannot be predicted.
    std::size_t guessed = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const NodeId guess = Internals::guess(graph, hashes[i]);
      guesses[guessed] = guess;
      absent.rows[i - guessed] = choice.rows[guessed] = choice.rows[i];
      guessed += guess != egraph::kNoNode ? 1 : 0;
    }
    absent.count = count - guessed;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < guessed; ++i) {
      const std::uint32_t row = choice.rows[i];
      const Internals::Key wanted = key(step, row);
      NodeId node = guesses[i];
      if (!Internals::has_key(Internals::record(graph, node), wanted)) [[unlikely]] {
        node = Internals::lookup(graph, wanted, Internals::hash(wanted));
        if (node == egraph::kNoNode) {
          absent.rows[absent.count++] = row;
          continue;
        }
      }
      column(result)[row] = Internals::record(graph, node).owner;
      choice.rows[kept++] = row;
    }
    choice.count = kept;
  }

  /// Appends the chosen rows, in the form that `code` reads.
  void write(const Choice& choice, const Code& code, Rows& rows) const {
    if (choice.count == 0) return;
    const std::size_t width = code.width;
    std::uint32_t* out = rows.extend(choice.count * width);
    for (const Slot source : code.sources) {
      const std::uint32_t* words = column(source);
      for (std::size_t i = 0; i < choice.count; ++i) out[i * width] = words[choice.rows[i]];
      ++out;
    }
  }

 private:
  std::uint32_t* table_;
};

std::optional<Recipe> Recipe::compile(const Rule& rule) {
  const Action& action = *rule.action;
  if (action.callback || !action.clauses.empty() || action.left) return std::nullopt;
  if (std::ranges::any_of(rule.left.nodes(), [](auto* node) { return !!node->condition; })) {
    return std::nullopt;
  }
  Code all{.width = column_of(rule.left, static_cast<VariableId>(rule.left.variables.size()))};
  const std::optional<Slot> result = add_steps(all, rule.left, action.right);
  if (!result) return std::nullopt;
  all.result = *result;
  all.sources.resize(all.width);
  std::iota(all.sources.begin(), all.sources.end(), 0);
  Recipe recipe;
  recipe.codes_ = {Code{.width = 2, .result = 1, .sources = {0, all.result}}, top_of(all), all};
  for (Code& code : recipe.codes_) code.classes = classes_read(code);
  return recipe;
}

std::optional<Recipe::Slot> Recipe::add_steps(Code& code, const Query& query, const Expression& e) {
  if (e.form == Form::Variable) return column_of(query, e.variable);
  if (e.form != Form::Build || e.arguments.size() > 3) return std::nullopt;
  const Expression& head = e.arguments[0];
  if (head.form != Form::Constant && head.form != Form::WithAttribute) return std::nullopt;

  const Operator fixed = head.constant.as_operator();
  const auto arity = static_cast<std::uint32_t>(e.arguments.size() - 1);
  const Slot zeros = code.zeros();
  Build step{Internals::make_tag(fixed.op, arity), arity, index(fixed.attr), zeros, {zeros, zeros}};
  const auto fill = [&](Slot& slot, const Expression& operand) {
    const std::optional<Slot> found = add_steps(code, query, operand);
    slot = found.value_or(zeros);
    return found.has_value();
  };
  if (head.form == Form::WithAttribute && !fill(step.attr_slot, head.arguments[0])) {
    return std::nullopt;
  }
  for (std::uint32_t i = 0; i < arity; ++i) {
    if (!fill(step.children[i], e.arguments[i + 1])) return std::nullopt;
  }
  code.steps.push_back(step);
  return code.slot_of_step(code.steps.size() - 1);
}

// Its rows hold the root and the operands of the last step.
Recipe::Code Recipe::top_of(const Code& all) {
  Code top{.width = 1, .sources = {0}};
  if (all.steps.empty()) return top;
  Build step = all.steps.back();
  top.width += step.arity + (step.attr_slot == all.zeros() ? 0 : 1);
  for (Slot* slot : {&step.attr_slot, &step.children.front(), &step.children.back()}) {
    if (*slot == all.zeros()) {
      *slot = top.zeros();
    } else {
      top.sources.push_back(std::exchange(*slot, static_cast<Slot>(top.sources.size())));
    }
  }
  top.steps = {step};
  top.result = top.slot_of_step(0);
  return top;
}

std::vector<Recipe::Slot> Recipe::classes_read(const Code& code) {
  std::vector<Slot> slots;
  for (Slot slot = 0; slot < code.width; ++slot) {
    const auto reads = [&](const Build& step) {
      return std::ranges::count(step.children, slot) > 0;
    };
    if (slot == 0 || slot == code.result || std::ranges::any_of(code.steps, reads))
      slots.push_back(slot);
  }
  return slots;
}

void Recipe::sift(const EGraph& graph, Pending& pending, std::size_t begin, Rows& scratch) const {
  const Code& all = code(Need::All);
  const bool may_move = graph.analysis() == nullptr;
  Rows& rows = pending[Need::All];
  // The rows that stay are written over those that have been read.
  const std::uint32_t* const end = rows.end();
  rows.truncate(begin);
  for (const std::uint32_t* in = rows.end(); in != end;) {
    const std::size_t count = std::min<std::size_t>(kBatch, (end - in) / all.width);
    const Batch batch(all, in, count, scratch);
    in += count * all.width;

    std::array<Need, kBatch> needs;
    needs.fill(Need::All);
    Batch::Choice choice;
    Batch::Choice absent;
    choice.choose_first(count);
    for (std::size_t s = 0; s < all.steps.size(); ++s) {
      batch.look_up(graph, all.steps[s], all.slot_of_step(s), choice, absent);
    }
    if (may_move) {
      for (const std::uint32_t row : absent.chosen()) needs[row] = Need::Top;
    }
    const std::array if_found{may_move ? Need::Merge : Need::All, Need::Nothing};
    for (const std::uint32_t row : choice.chosen()) {
      needs[row] = if_found[batch.column(all.result)[row] == batch.column(0)[row] ? 1 : 0];
    }
    for (const Need need : kNeeds) {
      std::size_t chosen = 0;
      for (std::uint32_t row = 0; row < count; ++row) {
        choice.rows[chosen] = row;
        chosen += needs[row] == need ? 1 : 0;
      }
      choice.count = chosen;
      batch.write(choice, code(need), pending[need]);
    }
  }
}

// Merges make the matches of one node alike, and those are found together: a small cache finds
// most.
std::size_t Recipe::condense(const EGraph& graph, Need need, std::uint32_t* rows,
                             std::size_t count) const {
  constexpr std::size_t kCacheBits = 13;
  const std::size_t width = code(need).width;
  for (const Slot slot : code(need).classes) {
    for (std::uint32_t* word = rows + slot; word < rows + count * width; word += width) {
      *word = index(Internals::find_often_stale(graph, ClassId{*word}));
    }
  }
  // By hash, a row that has been kept. The first row always is.
  std::array<std::uint16_t, std::size_t{1} << kCacheBits> cache{};
  std::size_t kept = std::min<std::size_t>(count, 1);
  for (std::size_t row = 1; row < count; ++row) {
    std::uint32_t* words = rows + kept * width;
    std::uint64_t hash = 0;
    for (std::size_t k = 0; k < width; ++k) {
      words[k] = rows[row * width + k];
      hash = (hash + words[k]) * 0x9E3779B97F4A7C15;
    }
    std::uint16_t& earlier = cache[hash >> (64 - kCacheBits)];
    std::uint32_t difference = 0;
    for (std::size_t k = 0; k < width; ++k) difference |= words[k] ^ rows[earlier * width + k];
    const std::array choices{earlier, static_cast<std::uint16_t>(kept)};
    const std::size_t is_new = difference != 0 ? 1 : 0;
    earlier = choices[is_new];
    kept += is_new;
  }
  return kept;
}

std::size_t Recipe::apply(EGraph& graph, Need need, const std::uint32_t* rows, std::size_t count,
                          Rows& scratch) const {
  const bool is_large = graph.node_id_count() > kLargestCached && need != Need::Merge;
  return (is_large ? apply_abreast : apply_in_turn)(graph, code(need), rows, count, scratch);
}

std::size_t Recipe::apply_in_turn(EGraph& graph, const Code& code, const std::uint32_t* rows,
                                  std::size_t count, Rows& scratch) {
  const std::size_t width = code.width;
  const std::span<const Build> steps = code.steps;
  const std::span<const Slot> classes = code.classes;
  scratch.cover(code.slot_of_step(steps.size()), 0);
  std::uint32_t* const words = scratch.data();
  words[code.zeros()] = 0;
  std::size_t joined = 0;
  for (const std::uint32_t* row = rows; row != rows + count * width; row += width) {
    for (const Slot slot : classes)
      words[slot] = index(Internals::find_often_stale(graph, ClassId{row[slot]}));
    const ClassId root{words[0]};
    std::uint32_t* made = words + width;
    std::size_t nodes_before = graph.node_id_count();
    for (const Build& step : steps) {
      const std::uint32_t attr = step.attr_slot < width ? row[step.attr_slot] : step.attr;
      const Internals::Key key{
          step.tag,
          AttrId{attr},
          {ClassId{words[step.children[0]]}, ClassId{words[step.children[1]]}}};
      // The top node, if it is new, goes straight into the root's class.
      const ClassId home = &step == &steps.back() ? root : egraph::kNoClass;
      nodes_before = graph.node_id_count();
      *++made = index(Internals::add(graph, key, Internals::hash(key), home));
    }
    const ClassId result{words[code.result]};
    joined += graph.node_id_count() - nodes_before;
    if (result != root && graph.merge(root, result)) ++joined;
  }
  return joined;
}

std::size_t Recipe::apply_abreast(EGraph& graph, const Code& code, const std::uint32_t* rows,
                                  std::size_t count, Rows& scratch) {
  const Batch batch(code, rows, count, scratch);
  const std::uint32_t* roots = batch.column(0);
  std::size_t joined = 0;
  Batch::Choice present;
  Batch::Choice absent;
  for (std::size_t s = 0; s < code.steps.size(); ++s) {
    const Build step = code.steps[s];
    for (std::uint32_t i = 0; i < step.arity; ++i) {
      for (std::uint32_t& id : std::span(batch.column(step.children[i]), count)) {
        id = index(graph.find(ClassId{id}));
      }
    }
    present.choose_first(count);
    batch.look_up(graph, step, code.slot_of_step(s), present, absent);
    for (const std::uint32_t row : absent.chosen()) {
      for (const ClassId child : batch.key(step, row).children)
        Internals::prefetch_class(graph, child);
      Internals::prefetch_class(graph, ClassId{roots[row]});
    }
    const bool is_top = code.slot_of_step(s) == code.result;
    const std::size_t nodes_before = graph.node_id_count();
    std::uint32_t* results = batch.column(code.slot_of_step(s));
    for (const std::uint32_t row : absent.chosen()) {
      const Internals::Key key = batch.key(step, row);
      const ClassId home = is_top ? graph.find(ClassId{roots[row]}) : egraph::kNoClass;
      results[row] = index(Internals::add(graph, key, Internals::hash(key), home));
    }
    if (is_top) joined = graph.node_id_count() - nodes_before;
  }
  const std::uint32_t* results = batch.column(code.result);
  for (std::size_t row = 0; row < count; ++row) {
    const ClassId root{roots[row]};
    if (ClassId{results[row]} != root && graph.merge(root, ClassId{results[row]})) ++joined;
  }
  return joined;
}

}  // namespace untwist::rewrite

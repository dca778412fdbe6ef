// Reads the text of an op table. docs/ops.md describes the format.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/tensor/op_table.hpp"

namespace untwist {
namespace {

using Word = std::string_view;

/// Indexed by OpKind.
constexpr auto kKinds = std::to_array<Word>(
    {"wall",     "transpose",      "view",   "shape",  "elementwise", "quantize", "along",
     "concat",   "split",          "pad",    "tile",   "expand",      "reduce",   "global_pool",
     "trailing", "trailing_fixed", "gather", "matmul", "gemm",        "conv",     "conv_transpose",
     "pool",     "channelwise"});
static_assert(kKinds.size() == static_cast<std::size_t>(OpKind::channelwise) + 1);
/// Indexed by Role.
constexpr auto kRoles =
    std::to_array<Word>({"data", "fixed", "channel", "weights", "indices", "left", "right"});
constexpr auto kOptions =
    std::to_array<Word>({"axis", "axes", "extents", "type", "equivalent", "operands", "resizes",
                         "impure", "avoid", "laid_out", "flips", "bends", "period"});

constexpr std::int64_t kMaxOperand = 255;

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source) {}

  std::vector<OpRow> parse() {
    // Rows are large, and most lines name a few ops.
    rows_.reserve(4 * std::ranges::count(source_.text(), ':'));
    bool has_version = false;
    for (Word text = source_.text(); !text.empty();) {
      Word whole = take_until(text, '\n');
      line_ = take_until(whole, '#');
      if (peek().empty()) continue;
      if (!has_version) {
        parse_version();
        has_version = true;
      } else if (peek() == "domain") {
        parse_domain();
      } else {
        parse_row();
      }
      if (!peek().empty()) fail(peek(), "expected the end of the line");
    }
    return std::move(rows_);
  }

 private:
  [[noreturn]] void fail(Word at, std::string_view message, std::string_view note = {}) const {
    source_.fail(at.data() - source_.text().data(), message, note);
  }

  /// The next word or mark; empty at the end of the line.
  Word peek() {
    const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
    const auto is_mark = [](char c) { return c == ':' || c == '(' || c == ')'; };
    while (!line_.empty() && is_space(line_[0])) line_.remove_prefix(1);
    if (line_.empty() || is_mark(line_[0])) return line_.substr(0, 1);
    const auto ends = [&](char c) { return is_space(c) || is_mark(c); };
    return {line_.begin(), std::ranges::find_if(line_, ends)};
  }

  Word next() {
    const Word word = peek();
    line_.remove_prefix(word.size());
    return word;
  }

  std::int64_t integer(Word word, std::int64_t least = INT64_MIN,
                       std::int64_t most = INT64_MAX) const {
    const auto number = to_number<std::int64_t>(word);
    if (!number) fail(word, "expected an integer");
    if (*number < least) fail(word, fmt::format("expected at least {}", least));
    if (*number > most) fail(word, fmt::format("expected at most {}", most));
    return *number;
  }

  std::size_t choose(Word word, std::span<const Word> known, std::string_view what) const {
    const auto found = std::ranges::find(known, word);
    if (found != known.end()) return found - known.begin();
    if (word.empty()) fail(word, fmt::format("the {} is missing", what));
    const std::vector<std::string> names(known.begin(), known.end());
    fail(word, fmt::format("unknown {} '{}'", what, word), suggest(word, names));
  }

  void parse_version() {
    if (const Word word = next(); word != "version") {
      fail(word, "an op table starts with its version", "write 'version 1'");
    }
    if (const Word word = next(); integer(word) != 1) {
      fail(word, fmt::format("this untwist reads version 1 of op tables, not {}", word));
    }
  }

  void parse_domain() {
    next();
    const Word name = next();
    if (name.empty()) fail(name, "the domain's name is missing");
    blank_.domain = name == "ai.onnx" ? "" : name;
    blank_.newest = peek().empty() ? kAnyOpset : integer(next(), 1, kAnyOpset);
  }

  void parse_row() {
    std::vector<Word> names;
    while (peek() != ":" || names.empty()) {
      const Word name = next();
      if (name.empty() || name == "(") fail(name, "expected ':' between the ops and their kind");
      if (name == ":" || name == ")" || name[0] == '@') fail(name, "expected an op's name");
      names.push_back(name);
    }
    next();
    OpRow row = blank_;
    const Word kind = next();
    row.kind = static_cast<OpKind>(choose(kind, kKinds, "kind"));
    if (peek() == "(") row.roles = parse_roles();
    while (!peek().empty()) parse_option(row);
    check(row, kind);
    for (Word name : names) {
      const bool has_opset = name.find('@') != Word::npos;
      row.name = take_until(name, '@');
      row.since = has_opset ? integer(name, 1, row.newest) : 1;
      rows_.push_back(row);
    }
  }

  std::vector<Role> parse_roles() {
    next();
    std::vector<Role> roles;
    while (peek() != ")") {
      if (peek().empty()) fail(peek(), "expected ')' after the roles");
      roles.push_back(static_cast<Role>(choose(next(), kRoles, "role")));
    }
    if (const Word close = next(); roles.empty()) fail(close, "expected a role");
    return roles;
  }

  void parse_option(OpRow& row) {
    const Word whole = next();
    Word value = whole;
    const Word key = kOptions[choose(take_until(value, '='), kOptions, "option")];
    const std::array<std::pair<Word, bool*>, 5> flags{{{"bends", &row.bends},
                                                       {"impure", &row.impure},
                                                       {"resizes", &row.resizes},
                                                       {"laid_out", &row.laid_out},
                                                       {"flips", &row.flips}}};
    const auto* const flag = std::ranges::find(flags, key, &std::pair<Word, bool*>::first);
    if (flag != flags.end()) {
      if (whole != key) fail(value, fmt::format("'{}' takes no value", key));
      *flag->second = true;
    } else if (value.empty()) {
      fail(value, fmt::format("'{}' needs '=' and a value, with no spaces", key));
    } else if (key == "equivalent") {
      row.equivalent = value;
    } else if (key == "avoid") {
      while (!value.empty()) {
        const Word name = take_until(value, ',');
        const auto dtype = parse_dtype(name);
        if (!dtype) fail(name, "expected a type, such as f32");
        row.avoided.push_back(*dtype);
      }
    } else if (key == "period") {
      row.period = static_cast<int>(integer(value, 1, std::ssize(row.roles)));
    } else if (key == "operands") {
      row.operands = static_cast<int>(integer(value, 1, kMaxOperand));
    } else {
      Parameter& parameter = key == "type" ? row.type : key == "extents" ? row.extents : row.axes;
      if (parameter.is_set()) fail(whole, "the row has this option already");
      parameter = parse_parameter(value, key == "type");
      parameter.scalar = key == "axis";
      if (parameter.scalar && parameter.fallback && parameter.fallback->size() != 1) {
        fail(value, "'axis' is one integer", "for a list, write 'axes'");
      }
    }
  }

  Parameter parse_parameter(Word text, bool is_type) const {
    Parameter parameter;
    while (!text.empty()) {
      Word place = take_until(text, '|');
      if (place.empty()) fail(place, "expected an attribute, $operand or default");
      if (parameter.fallback) fail(place, "the default comes last");
      if (const auto dtype = is_type ? parse_dtype(place) : std::nullopt) {
        parameter.fallback = {static_cast<std::int64_t>(*dtype)};
      } else if (place[0] == '-' || (place[0] >= '0' && place[0] <= '9')) {
        if (is_type) fail(place, "expected a type, such as f32");
        parameter.fallback.emplace();
        while (!place.empty()) parameter.fallback->push_back(integer(take_until(place, ',')));
      } else if (parameter.is_set() && !(is_type && place[0] == '$' && parameter.input < 0)) {
        fail(place, "expected a default");
      } else if (place[0] == '$') {
        parameter.input = static_cast<int>(integer(place.substr(1), 0, kMaxOperand));
      } else {
        parameter.attribute = place;
      }
    }
    return parameter;
  }

  /// Refuses a row that lacks something which the readers of its kind rely on.
  void check(const OpRow& row, Word kind) const {
    const auto need = [&](bool has, std::string_view what) {
      if (!has) fail(kind, fmt::format("a row of kind '{}' needs {}", kind, what));
    };
    const auto has = [&](Role role) { return std::ranges::count(row.roles, role) == 1; };
    const auto is_one_of = [&](auto... kinds) { return ((row.kind == kinds) || ...); };
    using enum OpKind;
    if (is_one_of(matmul, gemm)) {
      need(has(Role::left) && has(Role::right), "the roles 'left' and 'right'");
    } else if (row.kind != expand || row.extents.input != 0) {
      need(row.roles[row.subject()] == Role::data, "'data' as its first role");
    }
    if (is_one_of(conv, conv_transpose)) need(has(Role::weights), "the role 'weights'");
    if (is_one_of(gather)) need(has(Role::indices), "the role 'indices'");
    if (is_one_of(along, reduce)) need(row.axes.is_set(), "'axis' or 'axes'");
    if (is_one_of(quantize, concat, split, trailing, trailing_fixed, gather)) {
      need(row.axes.scalar, "'axis'");
    }
    if (is_one_of(pad, tile, expand)) need(row.extents.is_set(), "'extents'");
    if (row.flips)
      need(row.kind == matmul && row.laid_out, "to be a 'matmul' and 'laid_out' for 'flips'");
    if (is_one_of(global_pool)) need(!row.equivalent.empty(), "'equivalent'");
    for (const int input : {row.axes.input, row.extents.input}) {
      if (input < 0) continue;
      need(row.role(input) == Role::fixed, fmt::format("the role 'fixed' for ${}", input));
    }
  }

  const Source& source_;
  Word line_;
  /// What the last `domain` line gives each row.
  OpRow blank_;
  std::vector<OpRow> rows_;
};

}  // namespace

std::span<const std::string_view> kind_names() { return kKinds; }

std::vector<OpRow> parse_op_rows(const Source& source) { return Parser(source).parse(); }

}  // namespace untwist

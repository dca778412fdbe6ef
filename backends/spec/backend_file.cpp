// Reads backend files. A file is applied on top of the one that it extends, key by key.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <functional>

#include "backends/spec/file.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist {
namespace {

using spec::File;
using spec::kMaxAxis;
using spec::Names;
using spec::suggest_or_list;
using spec::Toml;

constexpr std::int64_t kFormat = 1;
constexpr double kMaxPrice = 1000;

template <class Entry>
Entry& entry_named(std::vector<Entry>& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  return found == entries.end() ? entries.emplace_back(Entry{std::string(name)}) : *found;
}

/// Applies one file to a backend.
class Reader {
 public:
  /// Op names are checked against the op table unless the file is `trusted`.
  Reader(const File& file, BackendSpec& backend, bool trusted)
      : file_(file), backend_(backend), trusted_(trusted) {}

  void read() {
    const toml::table& root = file_.root();
    // Other keys may name the ops that these two declare.
    if (const auto* rows = root.at_path("ops.rows").node()) {
      backend_.op_rows.push_back(file_.excerpt(*rows));
      if (trusted_) ++backend_.shipped_op_rows;
    }
    if (const auto* ops = root.at_path("permute.ops").node()) read_permute_ops(*ops);
    if (!trusted_) collect_op_names();
    backend_.name = default_name();
    backend_.description.clear();
    const auto op_set = [&](Toml v) { return ops(v); };
    file_.read_table(
        root, {
                  {"format", skip},
                  {"extends", skip},
                  {"name", [&](Toml v) { backend_.name = name(v); }},
                  {"description", [&](Toml v) { backend_.description = text(v); }},
                  {"layouts", [&](Toml v) { read_layouts(v); }},
                  {"limits", [&](Toml v) { read_limits(v); }},
                  {"permute", [&](Toml v) { read_permute(v); }},
                  {"ops", [&](Toml v) { read_ops(v); }},
                  {"rules", [&](Toml v) { backend_.rules.push_back(file_.excerpt(v)); }},
                  {"options", [&](Toml v) { read_options(v); }},
                  {"costs", [&](Toml v) { spec::read_costs(file_, v, op_set, backend_.costs); }},
              });
  }

 private:
  static void skip(Toml /*unused*/) {}
  static bool fits_name(unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; }

  const std::string& text(Toml value) const { return file_.text(value); }

  std::string default_name() const {
    std::string stem = std::filesystem::path(file_.source().name()).stem().string();
    std::erase_if(stem, std::not_fn(fits_name));
    return stem.empty() ? "custom" : stem;
  }

  std::string name(Toml value) const {
    if (text(value).empty() || !std::ranges::all_of(text(value), fits_name)) {
      file_.fail(value, "a name is made of letters, digits, '-' and '_'");
    }
    return text(value);
  }

  void collect_op_names() {
    const OpTable table = op_table(backend_);
    for (const OpRow& row : table.rows()) op_names_.push_back(qualified_name(row.domain, row.name));
  }

  /// An op of another domain needs no row, so only a standard name can be known to be wrong.
  std::string op_name(Toml value) const {
    const std::string& op = text(value);
    if (std::ranges::count(backend_.permute_names(), op) > 0) {
      file_.fail(value, fmt::format("'{}' is a permute", op), "'Transpose' stands for them all");
    }
    if (trusted_ || op == "*" || op.find("::") != std::string::npos) return op;
    if (std::ranges::find(op_names_, op) == op_names_.end()) {
      file_.fail(value, fmt::format("unknown op '{}'", op),
                 suggest(op, op_names_, "write an op of another domain as 'domain::name'"));
    }
    return op;
  }

  OpSet ops(Toml value) const {
    return {File::list(value, [&](Toml each) { return op_name(each); })};
  }

  std::vector<DType> dtypes(Toml value) const {
    Names names;
    for (auto k = std::uint8_t{1}; k <= static_cast<std::uint8_t>(DType::f6e3m2); ++k) {
      names.emplace_back(dtype_name(static_cast<DType>(k)));
    }
    return File::list(value, [&](Toml each) {
      return static_cast<DType>(file_.choice(each, "element type", names) + 1);
    });
  }

  /// Any arrangement of the axes `a` and `b` and of the spatial axes, which stay together. Blocks
  /// of `a` and `b` may follow, as in "OIHW16i16o".
  std::string order(Toml value, const std::string& a, const std::string& b,
                    std::vector<AxisBlock>& blocks) const {
    const Names orders{a + b + "HW", a + "HW" + b, "HW" + b + a,
                       b + "HW" + a, "HW" + a + b, b + a + "HW"};
    std::string upper = text(value);
    for (char& letter : upper) letter = std::toupper(static_cast<unsigned char>(letter));
    blocks.clear();
    const std::size_t digits = std::min(upper.find_first_of("0123456789"), upper.size());
    for (std::string_view rest = std::string_view(upper).substr(digits); !rest.empty();) {
      AxisBlock block{};
      rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), block.size).ptr - rest.begin());
      block.letter = rest.empty() ? ' ' : rest.front();
      if (block.size < 2 || (a + b).find(block.letter) == std::string::npos ||
          std::ranges::count(blocks, block.letter, &AxisBlock::letter) > 0) {
        file_.fail(value,
                   fmt::format("a block is a size from 2 on and then {} or {}, each once", a, b),
                   "as in NCHW16c or OIHW16i16o");
      }
      blocks.push_back(block);
      rest.remove_prefix(1);
    }
    upper.resize(digits);
    if (std::ranges::count(orders, upper) > 0) return upper;
    return orders[file_.choice(value, "order", orders)];
  }

  std::vector<Perm> orders(Toml value) const {
    return File::list(value, [&](Toml each) {
      Perm perm = file_.numbers(each, 0);
      if (perm.size() < 2 || !is_permutation(perm)) {
        file_.fail(each, "expected an order of axes", "as in: orders = [[0, 2, 3, 1], [1, 0]]");
      }
      return perm;
    });
  }

  /// A new entry must say which ops it is about; one that changes an inherited entry need not.
  template <class Entry>
  Entry& entry(std::vector<Entry>& entries, const toml::key& key, Toml value) const {
    const std::size_t inherited = entries.size();
    Entry& found = entry_named(entries, key.str());
    if (!value.is_table()) {
      file_.fail(key, "expected a table with a name", "as in [layouts.conv] or [limits.rank]");
    }
    if (entries.size() > inherited && !value.as_table()->contains("ops")) {
      Names names;
      for (std::size_t k = 0; k < inherited; ++k) names.push_back(entries[k].name);
      file_.fail(key, fmt::format("'{}' has no 'ops'", key.str()),
                 suggest(key.str(), names, "add a line such as: ops = [\"Conv\"]"));
    }
    return found;
  }

  void read_layouts(Toml layouts) {
    for (const auto& [key, table] : file_.entries(layouts)) {
      LayoutRule& rule = entry(backend_.layouts, *key, *table);
      file_.read_table(
          *table,
          {
              {"ops", [&](Toml v) { rule.ops = ops(v); }},
              {"ranks", [&](Toml v) { rule.ranks = file_.numbers(v, 3); }},
              {"axes", [&](Toml v) { rule.axes = file_.numbers(v, -kMaxAxis); }},
              {"activations",
               [&](Toml v) { rule.activations = order(v, "N", "C", rule.activation_blocks); }},
              {"weights", [&](Toml v) { rule.weights = order(v, "O", "I", rule.weight_blocks); }},
              {"depthwise_weights",
               [&](Toml v) { rule.depthwise_weights = order(v, "O", "I", rule.depthwise_blocks); }},
              {"runtime_weights", [&](Toml v) { rule.runtime_weights = file_.flag(v); }},
              {"price", [&](Toml v) { rule.price = file_.amount(v, 0, kMaxPrice); }},
          });
      if (rule.ops.contains({}, "Transpose")) {
        file_.fail(*key, "a permute has no layout", "list the ops that have this one");
      }
    }
  }

  void read_limits(Toml limits) {
    const Names broadcasts{"any", "none", "equal_rank", "one_operand", "last_axis"};
    for (const auto& [key, table] : file_.entries(limits)) {
      Limit& limit = entry(backend_.limits, *key, *table);
      const auto bound = [&](std::optional<std::int64_t>& field) {
        return [&](Toml v) { field = file_.number(v); };
      };
      const auto broadcast = [&](Toml v) {
        limit.broadcast = static_cast<Broadcast>(file_.choice(v, "broadcast", broadcasts));
      };
      file_.read_table(
          *table,
          {
              {"ops", [&](Toml v) { limit.ops = ops(v); }},
              {"except", [&](Toml v) { limit.except = ops(v); }},
              {"hard", [&](Toml v) { limit.hard = file_.flag(v); }},
              {"host", [&](Toml v) { limit.host = file_.flag(v); }},
              {"price", [&](Toml v) { limit.price = file_.amount(v, 1, kMaxPrice); }},
              {"min_rank", bound(limit.min_rank)},
              {"max_rank", bound(limit.max_rank)},
              {"dtypes", [&](Toml v) { limit.dtypes = dtypes(v); }},
              {"max_elements", bound(limit.max_elements)},
              {"max_size", bound(limit.max_size)},
              {"max_batch", bound(limit.max_batch)},
              {"from_rank", bound(limit.from_rank)},
              {"along", [&](Toml v) { limit.along = file_.number(v, -kMaxAxis, kMaxAxis); }},
              {"stacked", [&](Toml v) { limit.stacked = file_.flag(v); }},
              {"max_long_axes", bound(limit.max_long_axes)},
              {"max_length", bound(limit.max_length)},
              {"max_dynamic", bound(limit.max_dynamic)},
              {"min_last_size", bound(limit.min_last_size)},
              {"max_extent", bound(limit.max_extent)},
              {"max_product", bound(limit.max_product)},
              {"axes", [&](Toml v) { limit.axes = file_.numbers(v, -kMaxAxis); }},
              {"orders", [&](Toml v) { limit.orders = orders(v); }},
              {"broadcast", broadcast},
          });
      if (limit.price && !limit.ops.names.empty() && limit.ops.names != Names{"Transpose"}) {
        file_.fail(*key, "only a limit on permutes may have a price", "ops = [\"Transpose\"]");
      }
    }
  }

  std::string attribute(Toml value) const {
    if (text(value).empty()) file_.fail(value, "an attribute's name cannot be empty");
    return text(value);
  }

  /// An attribute's name, or an operand's position.
  Parameter parameter(Toml value, bool scalar) const {
    if (value.is_string()) return {.attribute = attribute(value), .scalar = scalar};
    if (!value.is_integer())
      file_.fail(value, "expected an attribute's name or an operand's index");
    return {.input = static_cast<int>(file_.number(value, 1, kMaxAxis)), .scalar = scalar};
  }

  std::vector<Parameter> pair_of_axes(Toml value) const {
    auto pair = File::list(value, [&](Toml each) { return parameter(each, true); });
    if (pair.size() != 2 ||
        (pair[0].attribute == pair[1].attribute && pair[0].input == pair[1].input)) {
      file_.fail(value, "expected the places of two axes", R"(as in ["dim0", "dim1"] or [1, 2])");
    }
    return pair;
  }

  void read_permute_ops(Toml declared) {
    for (const auto& [key, table] : file_.entries(declared)) {
      const std::string full(key->str());
      const std::size_t colons = full.rfind("::");
      if (colons == std::string::npos || colons == 0 || colons + 2 == full.size()) {
        file_.fail(*key, "a permute op needs a domain and a name", "as in \"aten::permute_copy\"");
      }
      const Names names = backend_.permute_names();
      const std::size_t index = std::ranges::find(names, full) - names.begin();
      if (index == names.size()) {
        backend_.permutes.push_back({full.substr(0, colons), full.substr(colons + 2)});
      }
      PermuteOp& op = backend_.permutes[index];
      file_.read_table(*table,
                       {
                           {"order", [&](Toml v) { op.parameters = {parameter(v, false)}; }},
                           {"swap", [&](Toml v) { op.parameters = pair_of_axes(v); }},
                           {"dtypes", [&](Toml v) { op.dtypes = dtypes(v); }},
                       });
      const toml::table& keys = *table->as_table();
      if (op.parameters.empty() || (keys.contains("order") && keys.contains("swap"))) {
        file_.fail(*key, "a permute op needs either 'order' or 'swap'", "as in: order = \"perm\"");
      }
    }
  }

  void read_native(NativeOp& native, Toml table) const {
    const auto name = [&](Toml v) {
      const std::string op = op_name(v);
      const std::size_t colons = op.rfind("::");
      native.domain = colons == std::string::npos ? "" : op.substr(0, colons);
      native.op = op.substr(colons == std::string::npos ? 0 : colons + 2);
      const bool is_standard = native.op == standard_op(native.kind);
      if (native.op.empty() || (native.domain.empty() && !is_standard)) {
        file_.fail(v, fmt::format("'{}' is no {}", op, native.name),
                   "write an op of another domain as 'domain::name'");
      }
    };
    const auto activations = [&](Toml v) {
      native.is_channels_last = file_.choice(v, "order", {"NCHW", "NHWC"}) == 1;
    };
    file_.read_table(table,
                     {
                         {"op", name},
                         {"attribute", [&](Toml v) { native.attribute = attribute(v); }},
                         {"activations", activations},
                         {"price", [&](Toml v) { native.price = file_.amount(v, 0, kMaxPrice); }},
                     });
    if (native.op.empty()) file_.fail(table, fmt::format("'{}' has no 'op'", native.name));
    if (native.domain.empty()) native.attribute = "blocksize";
  }

  void read_natives(Toml natives) {
    std::vector<File::Key> keys;
    for (const char* name : {"depth_to_space", "space_to_depth", "channel_shuffle"}) {
      keys.push_back({name, [this, name, kind = static_cast<BlockKind>(keys.size())](Toml v) {
                        NativeOp& native = entry_named(backend_.natives, name);
                        native.kind = kind;
                        read_native(native, v);
                      }});
    }
    file_.read_table(natives, keys);
  }

  void read_permute(Toml permute) {
    const auto declared = [&](Toml v) {
      if (backend_.permutes.empty()) {
        file_.fail(v, "no permute op is declared", "add it under [permute.ops]");
      }
      return file_.choice(v, "permute op", backend_.permute_names());
    };
    file_.read_table(
        permute,
        {
            {"ops", skip},
            {"cost", [&](Toml v) { backend_.permute_cost = file_.amount(v, 1, kMaxPrice); }},
            {"native", [&](Toml v) { read_natives(v); }},
            {"emit", [&](Toml v) { backend_.emitted = File::list(v, declared); }},
        });
  }

  void read_ops(Toml table) {
    file_.read_table(table, {
                                {"rows", skip},
                                {"known", [&](Toml v) { backend_.known = ops(v); }},
                                {"uncrossable", [&](Toml v) { backend_.uncrossable = ops(v); }},
                                {"last_axis", [&](Toml v) { backend_.last_axis = ops(v); }},
                                {"by_rows", [&](Toml v) { backend_.by_rows = ops(v); }},
                            });
  }

  void read_options(Toml table) {
    std::vector<File::Key> keys;
    for (auto& option : backend_.options) {
      keys.push_back({option.first, [&](Toml v) {
                        option.second = v.is_boolean() ? file_.flag(v) : file_.number(v);
                      }});
    }
    file_.read_table(table, keys);
  }

  const File& file_;
  BackendSpec& backend_;
  bool trusted_;
  Names op_names_;
};

void check_format(const File& file) {
  const toml::node* format = file.root().get("format");
  if (format == nullptr) {
    file.source().fail(0, "a backend file states its format", "start it with: format = 1");
  }
  if (file.number(*format, 1) > kFormat) {
    file.fail(*format, fmt::format("this untwist reads format {}", kFormat), "use a newer one");
  }
}

std::optional<Source> shipped_source(const std::string& name) {
  const auto files = backend_files();
  const auto found = std::ranges::find(files, name + ".toml", &EmbeddedFile::name);
  if (found == files.end()) return std::nullopt;
  return Source(*found);
}

bool exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// Applies `source` on top of all that it extends.
BackendSpec build(Source source, bool shipped) {
  struct Link {
    File file;
    bool shipped;
  };
  std::vector<Link> chain;
  chain.push_back({File(std::move(source)), shipped});
  for (;;) {
    const File& file = chain.back().file;
    check_format(file);
    const toml::node* extends = file.root().get("extends");
    if (extends == nullptr) break;
    const std::string& parent = file.text(*extends);
    if (auto found = shipped_source(parent)) {
      chain.push_back({File(std::move(*found)), true});
      continue;
    }
    const auto path = std::filesystem::path(file.source().name()).parent_path() / parent;
    if (parent.empty() || !untwist::exists(path)) {
      file.fail(*extends, fmt::format("'{}' is neither a shipped backend nor a file", parent),
                suggest_or_list(parent, shipped_backends()));
    }
    for (const Link& link : chain) {
      std::error_code ignored;
      if (std::filesystem::equivalent(path, link.file.source().name(), ignored)) {
        file.fail(*extends, "these files extend each other in a circle");
      }
    }
    chain.push_back({File(Source::read(path.string())), false});
  }
  BackendSpec backend;
  for (const char* option : {"gemm_flags", "left_weights", "per_head_weights", "quantised_heads",
                             "swap_spatial", "interleave", "positions_in_batch", "block_stride",
                             "dilate", "max_hidden_bytes", "max_copied_bytes", "tight_units"}) {
    backend.options[option] = 0;
  }
  for (; !chain.empty(); chain.pop_back()) {
    Reader(chain.back().file, backend, chain.back().shipped).read();
  }
  return backend;
}

}  // namespace

BackendSpec BackendSpec::parse(const Source& source) { return build(source, false); }

BackendSpec BackendSpec::load(const std::string& name_or_path) {
  if (auto source = shipped_source(name_or_path)) return build(std::move(*source), true);
  if (!untwist::exists(name_or_path)) {
    throw UsageError(fmt::format("'{}' is neither a shipped backend nor a file; {}", name_or_path,
                                 suggest_or_list(name_or_path, shipped_backends())));
  }
  return parse(Source::read(name_or_path));
}

}  // namespace untwist

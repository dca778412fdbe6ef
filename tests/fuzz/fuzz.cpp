// The libFuzzer targets, of which UNTWIST_FUZZ picks one. Each parses its input and then uses it.
// An InputError is a pass. Any other exception is a finding, as a crash or a hang is.
#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>

#include "backends/spec/backend.hpp"
#include "engine/formats/egraph_json.hpp"
#include "engine/formats/model_file.hpp"
#include "engine/formats/onnx/onnx.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/formats/tflite/tflite.hpp"
#include "engine/rewrite/analyses.hpp"
#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/term.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/schemas.hpp"
#include "library/optimizer/optimize.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace untwist::fuzz {
namespace {

/// What rules, rows and backends are tried on.
constexpr std::string_view kSample = R"(
x: f32[N,4,4,2]
c = Conv(Transpose(x, perm=[0,3,1,2]), f32[2,2,1,1] random)
a = Softmax(Add(Relu(c), f32[2,1,1] random), axis=1)
p = Pad(Concat(a, c, axis=1), [0,0,1,1,0,0,1,1])
s = Transpose(ReduceMean(Slice(p, [0], [2], [2]), [3], keepdims=0), perm=[0,2,1])
y = MatMul(Reshape(s, [-1,4]), f32[4,3] random)
z = Transpose(my.Op(Transpose(x, perm=[0,2,1,3]), [1], axis=1), perm=[0,2,1,3])
)";

Options small_limits() {
  return {.limits = {.nodes = 1500, .orders = 4, .movements = 8, .steps = 20'000}};
}

/// Runs a step that must not refuse its input, because untwist made that.
template <class Step>
void must_accept(Step step) {
  try {
    step();
  } catch (const InputError& error) {
    throw InternalError(std::string("untwist refuses its own output: ") + error.what());
  }
}

void optimize_and_write(Model model, const BackendSpec& backend, const Options& options) {
  const Report report = optimize(model, backend, options);
  summary(report);
  to_json(report);
  must_accept([&] { parse_model(serialize_model(model)); });
}

const Model& sample() {
  static const Model model = parse_text_graph(Source("sample.utg", kSample));
  return model;
}

/// The input's size picks one, so that a finding needs nothing but its file.
const BackendSpec& backend_for(std::string_view input) {
  static const std::vector<BackendSpec> backends = [] {
    std::vector<BackendSpec> all;
    for (const std::string& name : shipped_backends()) all.push_back(BackendSpec::load(name));
    return all;
  }();
  return backends[input.size() % backends.size()];
}

void use_model(Model model, std::string_view input) {
  print_text_graph(model);
  optimize_and_write(std::move(model), backend_for(input), small_limits());
}

/// A false rule or row is the user's fault, and the check of the result may rightly stop it.
void use_claims(const BackendSpec& backend, const Options& options) {
  try {
    optimize_and_write(sample(), backend, options);
  } catch (const InternalError&) {
    return;
  }
}

void fuzz_onnx(std::string_view input) { use_model(parse_onnx({input}, "m.onnx"), input); }

void fuzz_tflite(std::string_view input) {
  use_model(parse_tflite(SharedBytes::own(std::string(input)), "m.tflite"), input);
}

void fuzz_text(std::string_view input) { use_model(parse_text_graph({"g.utg", input}), input); }

/// Rules that declare their own ops run on terms. The others are rules of the tensor language.
void fuzz_rules(std::string_view input) {
  const Source source("r.rules", input);
  if (input.find("\nop") == std::string_view::npos) {
    Options options = small_limits();
    options.extra_rules = {source};
    return use_claims(backend_for(input), options);
  }
  rewrite::Language language;
  rewrite::Runner runner(rewrite::parse_rules(language, source));
  egraph::EGraph graph;
  std::optional<rewrite::Analyses> analyses;
  if (!language.analyses().empty()) analyses.emplace(language, graph);
  const auto root = rewrite::add_term(graph, language, {"term", "(* (+ x 0) (+ (* 2 y) (+ 1 3)))"});
  runner.run(graph, {.limits = {.nodes = 300, .iterations = 6}});
  rewrite::print_term(graph, language, graph.find(root));
}

void fuzz_ops(std::string_view input) {
  Options options = small_limits();
  options.ops = {Source("rows.ops", input)};
  use_claims(backend_for(input), options);
}

void fuzz_backend(std::string_view input) {
  // `extends` must reach no real file: nothing lies under this name, and no path may be absolute.
  const auto has = [&](std::string_view part) { return input.find(part) != input.npos; };
  if (has("\\") || has("\"/") || has("'/") || has("\n/") || has("\r/")) return;
  const BackendSpec backend = BackendSpec::parse({"/dev/null/b.toml", input});
  if (has("rows")) return use_claims(backend, small_limits());
  optimize_and_write(sample(), backend, small_limits());
}

void fuzz_egraph(std::string_view input) {
  const NamedProblem named = parse_egraph_json(input, "e.json");
  const extract::Solution solution = extract::solve(named.problem, {.steps = 20'000});
  if (!solution.feasible) return;
  if (!extract::evaluate(named.problem, solution.choices).feasible) {
    throw InternalError("the extractor's choice is not valid");
  }
  write_solution_json(named, solution);
}

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
};

const Target& target() {
  static constexpr std::array kTargets{
      Target{"onnx", fuzz_onnx},    Target{"text", fuzz_text},       Target{"rules", fuzz_rules},
      Target{"ops", fuzz_ops},      Target{"backend", fuzz_backend}, Target{"egraph", fuzz_egraph},
      Target{"tflite", fuzz_tflite}};
  const char* name = std::getenv("UNTWIST_FUZZ");
  const auto* found = std::ranges::find(kTargets, name == nullptr ? "" : name, &Target::name);
  if (found != kTargets.end()) return *found;
  std::fputs("set UNTWIST_FUZZ to onnx, tflite, text, rules, ops, backend or egraph\n", stderr);
  std::exit(2);
}

/// Changes that keep the syntax. Nearly all of libFuzzer's own break it, and so test only parsers.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  std::string changed(const std::string& input) {
    const std::string_view name = target().name;
    return name == "onnx" ? message(input) : name == "tflite" ? flatbuffer(input) : text(input);
  }

 private:
  /// Replaces one aligned number of a flatbuffer, most often a small one: an index, a size, an
  /// axis.
  std::string flatbuffer(std::string bytes) {
    if (bytes.size() < 4) return bytes;
    std::size_t at = below(bytes.size() / 4) * 4;
    for (std::size_t tries = below(8); tries > 0 && bytes[at + 1] != 0; --tries)
      at = below(bytes.size() / 4) * 4;
    const auto value =
        static_cast<std::int32_t>(std::clamp<std::int64_t>(number(), INT32_MIN, INT32_MAX));
    if (below(4) == 0) return bytes.replace(at + below(4), 1, 1, static_cast<char>(below(24)));
    return bytes.replace(at, 4, reinterpret_cast<const char*>(&value), 4);
  }

  /// Replaces a word with one of its kind, drops it or repeats it; or drops or repeats a line.
  std::string text(std::string text) {
    const auto [at, word] = some_word(text);
    if (word.empty()) return text;
    const std::size_t start = text.rfind('\n', at) + 1;
    const std::string line = text.substr(start, text.find('\n', at) - start);
    const std::size_t length = word.size() + (text[at + word.size()] == ',' ? 1 : 0);
    switch (below(12)) {
      case 0: return text.erase(start, line.size());
      case 1: return text.insert(text.rfind('\n', below(text.size())) + 1, line + "\n");
      case 2: return text.erase(at, length);
      case 3: return text.insert(at, word + (below(2) == 0 ? "," : " "));
      default: break;
    }
    if (is_number(word)) return text.replace(at, word.size(), std::to_string(number()));
    if (is_standard_op(word)) return text.replace(at, word.size(), op());
    const auto alike = [&](const std::string& other) { return other[0] == word[0]; };
    std::string other = some_word(text).second;
    for (std::size_t tries = below(30); tries > 0 && !alike(other); --tries) {
      other = some_word(text).second;
    }
    return text.replace(at, word.size(), other);
  }

  /// Changes, drops or repeats one field at any depth, and mends the lengths around it.
  std::string message(std::string_view bytes, int depth = 0) {
    std::vector<wire::Field> fields;
    try {
      for (const wire::Field& field : wire::Fields(bytes)) fields.push_back(field);
    } catch (const wire::Malformed&) {
      fields.clear();
    }
    if (fields.empty() || depth > 20 || is_standard_op(bytes)) return leaf(std::string(bytes));
    // Half of the time, a field's chance goes by its size.
    const char* const spot = bytes.data() + below(bytes.size());
    const auto holds_spot = [&](const auto& each) { return spot < each.encoded.end(); };
    const wire::Field& field = depth == 0 || below(2) == 0
                                   ? *std::ranges::find_if(fields, holds_spot)
                                   : fields[below(fields.size())];
    std::string changed(bytes.begin(), field.encoded.begin());
    if (const std::size_t choice = below(depth == 0 ? 200 : 16); choice < 2) {
      if (choice == 0) changed.append(field.encoded).append(field.encoded);
    } else if (field.type == wire::Type::bytes) {
      const wire::Field& sibling = fields[below(fields.size())];
      wire::put_bytes(
          changed, field.number,
          choice == 2 ? std::string(sibling.payload) : message(field.payload, depth + 1));
    } else {
      wire::put_integer(changed, field.number, number());
    }
    return changed.append(field.encoded.end(), bytes.end());
  }

  static bool is_number(std::string_view word) {
    return word[0] == '-' || std::isdigit(static_cast<unsigned char>(word[0])) != 0;
  }

  /// A word and its offset. The word is empty if the text has none from a random place on.
  std::pair<std::size_t, std::string> some_word(const std::string& text) {
    const auto in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
    auto begin = std::find_if(text.begin() + below(text.size() + 1), text.end(), in_word);
    const auto end = std::find_if_not(begin, text.end(), in_word);
    while (begin != text.begin() && in_word(begin[-1])) --begin;
    return {static_cast<std::size_t>(begin - text.begin()), std::string(begin, end)};
  }

  std::int64_t number() {
    constexpr std::array<std::int64_t, 8> kEdges{18,        64,        65536,     1LL << 31,
                                                 1LL << 40, 1LL << 61, INT64_MAX, INT64_MIN};
    return below(4) == 0 ? kEdges[below(kEdges.size())] : static_cast<int>(below(12)) - 3;
  }

  std::string op() {
    static const std::vector<std::string> names = standard_op_names();
    return names[below(names.size())];
  }

  /// An op's name, raw 64-bit integers, or anything.
  std::string leaf(std::string bytes) {
    if (is_standard_op(bytes)) return op();
    if (!bytes.empty() && bytes.size() % 8 == 0) {
      const std::int64_t value = number();
      return bytes.replace(below(bytes.size() / 8) * 8, 8, reinterpret_cast<const char*>(&value),
                           8);
    }
    const std::size_t at = below(bytes.size() + 1);
    const std::size_t dropped = below(2);
    const std::size_t added = below(3);
    return bytes.replace(at, dropped, added, static_cast<char>(below(256)));
  }

  std::minstd_rand random_;
};

struct OutOfRoom : std::bad_alloc {};

/// False until the first input, as libFuzzer makes its own large tables before that.
bool rationed = false;

/// A short text may rightly ask for a tensor of a gibibyte, which is slow and tests nothing new,
/// so it meets a machine that is out of memory. A larger request is a finding.
std::size_t affordable(std::size_t bytes) {
  if (rationed && bytes > std::size_t{8} << 20 && bytes <= std::size_t{2} << 30) throw OutOfRoom();
  return bytes;
}

/// False if the input is not worth keeping.
bool run(std::string_view input) {
  rationed = true;
  try {
    target().run(input);
  } catch (const InputError&) {
    return true;
  } catch (const OutOfRoom&) {
    return false;
  }
  return true;
}

/// Runs changed copies of an input. Coverage does not steer them, so they are the same on every
/// machine. The copy that runs is in the file `mutant`.
void run_mutants(std::string_view input, int count) {
  Mutator mutator(static_cast<unsigned>(input.size()));
  while (count-- > 0) {
    std::string mutant(input);
    for (std::size_t left = 1 + mutator.below(3); left > 0; --left)
      mutant = mutator.changed(mutant);
    std::ofstream("mutant", std::ios::binary) << mutant;
    run(mutant);
  }
}

}  // namespace
}  // namespace untwist::fuzz

extern "C" {

// The linker sends untwist's calls of operator new and operator new[] here.
void* __real__Znwm(std::size_t bytes);
void* __real__Znam(std::size_t bytes);
void* __real__ZnwmSt11align_val_t(std::size_t bytes, std::align_val_t alignment);
void* __wrap__ZnwmSt11align_val_t(std::size_t bytes, std::align_val_t alignment) {
  return __real__ZnwmSt11align_val_t(untwist::fuzz::affordable(bytes), alignment);
}
void* __wrap__Znwm(std::size_t bytes) { return __real__Znwm(untwist::fuzz::affordable(bytes)); }
void* __wrap__Znam(std::size_t bytes) { return __real__Znam(untwist::fuzz::affordable(bytes)); }

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (!untwist::fuzz::run(input)) return -1;
  if (const char* count = std::getenv("UNTWIST_MUTANTS")) {
    untwist::fuzz::run_mutants(input, std::stoi(count));
  }
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  untwist::fuzz::Mutator mutator(seed);
  if (mutator.below(4) == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string changed = mutator.changed({reinterpret_cast<const char*>(data), size});
  if (changed.empty() || changed.size() > room) return LLVMFuzzerMutate(data, size, room);
  return changed.copy(reinterpret_cast<char*>(data), room);
}

}  // extern "C"

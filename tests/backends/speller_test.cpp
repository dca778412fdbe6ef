#include <doctest/doctest.h>
#include <fmt/format.h>

#include <random>

#include "engine/formats/text/text.hpp"
#include "engine/tensor/perm.hpp"
#include "tests/support/checks.hpp"

namespace untwist::testing {
namespace {

constexpr std::string_view kPixelShuffle =
    "x: f32[1,3,5,8]; y = Reshape(Transpose(Reshape(x, [1,3,5,2,2,2]), perm=[0,1,3,2,4,5]), "
    "[1,6,10,2])";

Checked spelt(std::string_view text, const std::string& settings) {
  const Model model = parse_text_graph({"g.utg", text});
  return optimize_and_check(model, sample_inputs(model),
                            BackendSpec::parse({"b.toml", "format = 1\n" + settings}));
}

/// A graph of rank 2 at both ends, with a random permute of up to six factors between.
std::string random_movement(std::mt19937& random) {
  std::vector<int> sizes(2 + random() % 5);
  int count = 1;
  for (int& size : sizes) count *= size = 2 + static_cast<int>(random() % 3);
  Perm perm = identity_perm(sizes.size());
  std::ranges::shuffle(perm, random);
  return fmt::format(
      "x: f32[1,{0}]; y = Reshape(Transpose(Reshape(x, [{1}]), perm=[{2}]), [1,{0}])", count,
      fmt::join(sizes, ","), fmt::join(perm, ","));
}

}  // namespace

TEST_CASE("a permute past a rank limit becomes the fewest within it") {
  CHECK(count_ops(spelt(kPixelShuffle, "[limits.it]\nops = '*'\nmax_rank = 4").model,
                  "Transpose") == 1);
  const Checked lower = spelt(kPixelShuffle, "[limits.it]\nops = 'Transpose'\nmax_rank = 3");
  CHECK(lower.fault == "");
  CHECK(count_ops(lower.model, "Transpose") == 2);
}

TEST_CASE("every permute can be spelt within each kind of hard limit") {
  std::mt19937 random(1);
  for (const char* limit : {"max_rank = 3", "max_rank = 4", "min_rank = 6", "max_elements = 40",
                            "orders = [[0,2,3,1], [0,3,1,2]]", "max_size = 40\nmax_rank = 4"}) {
    for (int round = 0; round < 25; ++round) {
      const std::string text = random_movement(random);
      INFO(text, " under ", limit);
      const Checked result = spelt(text, std::string("[limits.it]\nops = 'Transpose'\n") + limit);
      CHECK(result.fault == "");
    }
  }
}

TEST_CASE("a permute past a limit on size is done in as few slices as will do") {
  const Checked result =
      spelt("x: f32[7,10]; y = Transpose(x)", "[limits.it]\nops = 'Transpose'\nmax_elements = 30");
  CHECK(result.fault == "");
  CHECK(count_ops(result.model, "Transpose") == 3);
  CHECK(count_ops(result.model, "Concat") == 1);
}

TEST_CASE("a native op takes a permute's place where it is legal or cheaper") {
  const std::string native =
      "[permute.native.depth_to_space]\nop = 'DepthToSpace'\nactivations = 'NHWC'\n";
  CHECK(count_ops(spelt(kPixelShuffle, native + "price = 0.5").model, "DepthToSpace") == 1);
  CHECK(count_ops(spelt(kPixelShuffle, native + "price = 1.5").model, "DepthToSpace") == 0);
  const Checked result =
      spelt(kPixelShuffle, native + "price = 1.5\n[limits.it]\nops = 'Transpose'\nmax_rank = 3");
  CHECK(result.fault == "");
  CHECK(count_ops(result.model, "DepthToSpace") == 1);
}

TEST_CASE("a native op of the backend's own is written with its attribute and its domain") {
  Model model = parse_text_graph({"g.utg",
                                  "x: f32[1,6,2,2]; y = Reshape(Transpose(Reshape(x, [1,2,3,2,2]), "
                                  "perm=[0,2,1,3,4]), [1,6,2,2])"});
  optimize(model, BackendSpec::parse({"b.toml",
                                      "format = 1\n[permute.native.channel_shuffle]\nop = "
                                      "'acme::Shuffle'\nattribute = 'groups'\nprice = 0.5"}));
  REQUIRE(model.graph.nodes.size() == 1);
  CHECK(model.graph.nodes[0].int_or("groups", 0) == 2);
  CHECK(opset_version(model.opsets, "acme") == 1);
}

TEST_CASE("by time, a dear permute becomes cheap ones, but only if that beats the error") {
  const auto transposes = [](const char* dear) {
    const Checked result =
        spelt("x: f32[2,3,5,7]; y = Transpose(x, perm=[0,2,1,3])",
              fmt::format("[costs]\nunit = 'x'\nerror = 0.2\n[costs.ops.it]\nops = 'Transpose'\n"
                          "cases = [{{ at_most = {{ rank = 3 }}, each = 1 }}, {{ each = {} }}]",
                          dear));
    CHECK(result.fault == "");
    CHECK(result.report.cost.value().after <= result.report.cost.value().before);
    return result.report.after.transposes;
  };
  CHECK(transposes("2.5") == 2);
  CHECK(transposes("2.3") == 1);
}

}  // namespace untwist::testing

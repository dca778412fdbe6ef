#include "tests/support/sketch.hpp"

namespace untwist::test {
namespace {

TEST_CASE("every shipped backend passes the checks that a user's file gets") {
  REQUIRE(shipped_backends().size() == 12);
  for (const EmbeddedFile& file : backend_files()) {
    const BackendSpec backend = BackendSpec::parse(Source(file));
    CHECK(backend.name + ".toml" == file.name);
    CHECK(backend.description == BackendSpec::load(backend.name).description);
    CHECK_FALSE(backend.description.empty());
  }
}

TEST_CASE("a file changes what it extends key by key") {
  const BackendSpec backend = backend_of(R"(extends = "tosa"
[layouts.channels_last]
weights = "hwio"
[limits.rank]
max_rank = 4
[options]
left_weights = 4096)");
  CHECK(backend.domain() == "untwist.npu");
  CHECK(backend.layouts[0].weights == "HWIO");
  CHECK(backend.layouts[0].ops.contains("", "Conv"));
  CHECK(backend.limits[0].max_rank == 4);
  CHECK_FALSE(backend.limits[0].hard);
  CHECK(backend.option("left_weights") == 4096);
  CHECK(backend.option("interleave") == 1);
  CHECK_THROWS_AS(backend.option("no_such"), InternalError);
}

TEST_CASE("a backend adds rows, and says what may be crossed") {
  const BackendSpec backend = backend_of(R"([ops]
known = ["Relu", "ReduceSum", "acme::Swish"]
uncrossable = ["ReduceSum", "Reshape"]
rows = """
version 1
domain acme
Swish : elementwise
""")");
  const OpTable table = op_table(backend);
  CHECK(backend.crossable(*table.find("acme", "Swish", 1)));
  CHECK(backend.crossable(*table.find("", "Relu", 18)));
  CHECK(backend.crossable(*table.find("", "Reshape", 18)));
  CHECK_FALSE(backend.crossable(*table.find("", "ReduceSum", 18)));
  CHECK_FALSE(backend.crossable(*table.find("", "Tanh", 18)));
}

TEST_CASE("a mistake gets its line, a caret and a suggestion") {
  CHECK(error_of([] { backend_of("[layouts.conv]\nops = [\"Relu\", \"Convv\"]"); }) ==
        "npu.toml:3:16: unknown op 'Convv'\n"
        "  ops = [\"Relu\", \"Convv\"]\n"
        "                 ^ did you mean 'Conv'?");
  const std::vector<std::vector<std::string>> mistakes{
      {"[layout.conv]", ":2:2:", "did you mean 'layouts'?"},
      {"extends = 'nwhc'", ":2:11:", "did you mean 'nhwc'?"},
      {"name = 'my npu'", ":2:8:", "letters, digits"},
      {"name = npu", ":2:", "^"},
      {"[layouts]\nops = 'Conv'", ":3:1:", "[layouts.conv]"},
      {"[[layouts]]\nops = 'Conv'", ":2:1:", "expected a table"},
      {"[layouts.a]\nops = 'Conv'\nweights = 'OHIW'", ":4:11:", "did you mean"},
      {"[layouts.a]\nops = '*'", ":2:10:", "a permute has no layout"},
      {"extends = 'tosa'\n[limits.rnak]\nmax_rank = 4", ":3:9:", "did you mean 'rank'?"},
      {"[limits.a]\nops = 'Add'\nmax_rank = -1", ":4:12:", "at least 0"},
      {"[limits.a]\nops = 'Add'\nmax_rank = '4'", ":4:12:", "a whole number"},
      {"[limits.a]\nops = 'Add'\ndtypes = ['int8']", ":4:11:", "i8"},
      {"[limits.a]\nops = 'Add'\nprice = 2", ":2:9:", "only a limit on permutes"},
      {"[permute]\nemit = 'a::b'", ":3:8:", "[permute.ops]"},
      {"[permute.ops]\nflip = { order = 'perm' }", ":3:1:", "needs a domain"},
      {"[permute.ops]\n'a::b' = {}", ":3:1:", "'order' or 'swap'"},
      {"[permute.ops]\n'a::b' = { swap = [1, 1] }", ":3:19:", "two axes"},
      {"[options]\ngemm_flag = true", ":3:1:", "did you mean 'gemm_flags'?"},
      {"[ops]\nrows = '''\nversion 1\nA : elementwize\n'''", ":5:5:", "'elementwise'"},
      {"# é\nclé = 1", ":3:3:", "only ASCII"},
      {"name = \"\"\"a\"é\"\"\"\" é", ":2:20:", "only ASCII"},
      {"name = \"\"\"a\\\n é\"\"\"", ":3:2:", "only ASCII"},
      {"ops = { 'é' = 1, knwon = [] }", ":2:9:", "unknown key"},
  };
  for (const auto& mistake : mistakes) {
    const std::string message = error_of([&] { backend_of(mistake[0]); });
    INFO(mistake[0], " gave ", message);
    CHECK(message.starts_with("npu.toml" + mistake[1]));
    CHECK(message.find(mistake[2]) != std::string::npos);
  }
}

TEST_CASE("the format is versioned") {
  const auto message = [](const char* text) {
    return error_of([&] { BackendSpec::parse(Source("b.toml", text)); });
  };
  CHECK(message("name = 'b'").find("format = 1") != std::string::npos);
  CHECK(message("format = 2\nnew_key = 1").find("reads format 1") != std::string::npos);
  CHECK(message("\xEF\xBB\xBF# saved on Windows\r\nformat = 1\r\n").empty());
}

TEST_CASE("an unknown backend is a mistake of usage") {
  CHECK(error_of<UsageError>([] { BackendSpec::load("ethos_u55"); }).ends_with("'ethos-u55'?"));
}

}  // namespace
}  // namespace untwist::test

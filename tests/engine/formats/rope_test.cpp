#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "engine/formats/files/rope_writer.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

/// A file that is removed at the end of the test.
struct ScratchFile {
  std::string path = std::filesystem::temp_directory_path() / "untwist-rope-XXXXXX";
  Descriptor file{::mkstemp(path.data())};

  ~ScratchFile() { ::unlink(path.c_str()); }
};

}  // namespace

TEST_CASE("a rope is written whole, whatever the sizes and places of its pieces") {
  std::mt19937 random(1);
  std::string bytes(20 << 20, 0);
  for (std::size_t k = 0; k < bytes.size(); k += 509) bytes[k] = static_cast<char>(random());
  const ScratchFile source;
  REQUIRE(write_rope(source.file.get(), Rope(bytes)) == 0);
  const SharedBytes mapped = map_file(source.path);
  REQUIRE((mapped.view == bytes));

  Rope rope;
  for (int k = 0; k < 1500; ++k) {
    const std::size_t size = k == 1400 ? 17 << 20 : k == 1450 ? 9 << 20 : random() % 4000;
    rope.append({mapped.view.substr(random() % (bytes.size() - size), size), mapped.owner});
    rope.text().append(random() % 3, 'x');
  }
  const ScratchFile target;
  CHECK(write_rope(target.file.get(), rope) == 0);
  CHECK((map_file(target.path).view == rope.flatten()));
  // The middle falls in a large piece, in a small one, and in the rope's own text.
  Rope small;
  for (int k = 0; k < 1500; ++k) small.append({mapped.view.substr(k, 2000), mapped.owner});
  for (const Rope& each : {rope, small, Rope(bytes.substr(0, 3 << 20)), Rope()}) {
    const ScratchFile filled;
    CHECK(fill_file(filled.file.get(), each) == 0);
    CHECK((map_file(filled.path).view == each.flatten()));
  }

  const Descriptor full(::open("/dev/full", O_WRONLY));
  CHECK(write_rope(full.get(), rope) == ENOSPC);
  CHECK(fill_file(full.get(), rope) == ENOSPC);
  REQUIRE(::ftruncate(source.file.get(), 0) == 0);
  CHECK_THROWS_AS(write_rope(target.file.get(), rope), InputError);
  CHECK_THROWS_AS(fill_file(target.file.get(), rope), InputError);
}

}  // namespace untwist

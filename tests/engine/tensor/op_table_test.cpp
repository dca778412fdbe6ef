#include "engine/tensor/op_table.hpp"

#include <doctest/doctest.h>

#include "engine/support/error.hpp"

namespace untwist {
namespace {

OpTable table_of(const std::string& text) {
  OpTable table;
  table.load(Source("t.ops", text));
  return table;
}

/// The first line of the error.
std::string refusal(const std::string& text) {
  try {
    table_of(text);
  } catch (const InputError& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
  return "accepted";
}

TEST_CASE("a row holds from its opset until the next, and no later than its author knew") {
  const OpTable table = table_of("version 1\ndomain d 9\nA@3 B : elementwise\nA@6 : wall");
  CHECK(table.find("d", "A", 2) == nullptr);
  CHECK(table.find("d", "A", 5)->kind == OpKind::elementwise);
  CHECK(table.find("d", "A", 9)->kind == OpKind::wall);
  CHECK(table.find("d", "A", 10) == nullptr);
  CHECK(table.find("d", "B", 1) != nullptr);
  CHECK(table.find("", "B", 1) == nullptr);
}

TEST_CASE("a later row replaces an earlier one, and a count of operands singles one out") {
  OpTable table = OpTable::standard();
  table.load(Source("t.ops", "version 1\nSoftmax@13 : wall\nSum@6 : wall operands=3"));
  CHECK(table.find("", "Softmax", 13)->kind == OpKind::wall);
  CHECK(table.find("", "Softmax", 12)->kind == OpKind::trailing);
  CHECK(table.find("", "Sum", 13, 3)->kind == OpKind::wall);
  CHECK(table.find("", "Sum", 13, 2)->kind == OpKind::elementwise);
}

TEST_CASE("roles and options are read, whatever the line ends") {
  const OpTable table = table_of(
      "\xEF\xBB\xBFversion 1\r\n"
      "A:along\t(data fixed) axes=$1|0,-1 type=to|$2|u8 resizes impure # note\r\n");
  const OpRow& row = *table.find("", "A", 1);
  CHECK(row.role(0) == Role::data);
  CHECK(row.role(7) == Role::fixed);
  CHECK(row.axes.input == 1);
  CHECK(row.axes.fallback == std::vector<std::int64_t>{0, -1});
  CHECK(row.type.attribute == "to");
  CHECK(row.type.input == 2);
  CHECK(row.type.fallback == std::vector{static_cast<std::int64_t>(DType::u8)});
  CHECK(row.resizes);
  CHECK(row.impure);
}

TEST_CASE("a bad table is refused with the cause and the place") {
  CHECK(refusal("A : wall") == "t.ops:1:1: an op table starts with its version");
  CHECK(refusal("version 2") == "t.ops:1:9: this untwist reads version 1 of op tables, not 2");
  const auto row = [](const std::string& text) { return refusal("version 1\n" + text); };
  CHECK(row("A wall") == "t.ops:2:7: expected ':' between the ops and their kind");
  CHECK(row("A@x : wall") == "t.ops:2:3: expected an integer");
  CHECK(row("A : elementwize") == "t.ops:2:5: unknown kind 'elementwize'");
  CHECK(row("A : wall (data") == "t.ops:2:15: expected ')' after the roles");
  CHECK(row("A : along") == "t.ops:2:5: a row of kind 'along' needs 'axis' or 'axes'");
  CHECK(row("A : along axis=$1") ==
        "t.ops:2:5: a row of kind 'along' needs the role 'fixed' for $1");
  CHECK(row("A : along axis=0,1") == "t.ops:2:16: 'axis' is one integer");
  CHECK(row("A : along axis=0|a") == "t.ops:2:18: the default comes last");
  CHECK(row("A : along axis=a axes=b") == "t.ops:2:18: the row has this option already");
  CHECK(row("A : matmul") ==
        "t.ops:2:5: a row of kind 'matmul' needs the roles 'left' and 'right'");
}

TEST_CASE("a table that is refused adds no row") {
  OpTable table;
  CHECK_THROWS_AS(table.load(Source("t.ops", "version 1\nA : wall\nB :")), InputError);
  CHECK(table.rows().empty());
}

TEST_CASE("a change to a copy of a table leaves the table as it was") {
  const OpTable table = OpTable::standard();
  OpTable copy = table;
  copy.load({"own.ops", "version 1\nRelu@18 : wall"});
  CHECK(copy.find("", "Relu", 18)->kind == OpKind::wall);
  CHECK(table.find("", "Relu", 18)->kind == OpKind::elementwise);
  CHECK(OpTable::standard().find("", "Relu", 18)->kind == OpKind::elementwise);
}

}  // namespace
}  // namespace untwist

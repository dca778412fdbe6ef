// Gives a file's first subgraph new operators. Until finish(), each tensor of the input keeps its
// number, and new ones follow them.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/naming.hpp"
#include "engine/formats/tflite/builtins.hpp"
#include "engine/formats/tflite/contents.hpp"

namespace untwist::tflite {

class Editor {
 public:
  explicit Editor(const SharedBytes& bytes);

  const File& file() const { return file_; }
  /// The input's. Null for a number that it does not have.
  const Table* old_operator(std::int64_t index) const;
  const Table* old_tensor(std::int64_t index) const;

  const Table& tensor(std::int64_t index) const { return tensors_[index]; }
  void replace_tensor(std::int64_t index, Table tensor) { tensors_[index] = std::move(tensor); }
  /// Gives it a name that no other has.
  std::int64_t add_tensor(Table tensor, std::string_view name);
  /// A constant of 32-bit integers. Equal ones are one tensor.
  std::int64_t add_list(const Ints& numbers, const Ints& sizes);
  /// A buffer with these bytes: the input's own, if they lie in one. `like` is the buffer that they
  /// were made from, and they lie past the flatbuffer if that did.
  std::int64_t buffer_for(const SharedBytes& bytes, std::int64_t like = 0);
  Table blank_tensor() const;
  Table blank_operator() const;

  /// Adds an operator of the input, which stays even if nothing reads its results.
  void keep_operator(Table op, const Ints& inputs, const Ints& outputs);
  /// Adds a builtin op, at a version that is at least `needed` and at least that of `source`.
  void add_operator(Table op, const Builtin& builtin, Version needed, const Table* source,
                    const Ints& inputs, const Ints& outputs);

  /// Drops what nothing needs any more, and numbers the rest anew. `metadata` replaces untwist's
  /// own.
  Rope finish(const Ints& inputs, const Ints& outputs,
              const std::vector<std::pair<std::string, std::string>>& metadata);

 private:
  Table& subgraph() { return file_.model.edit(slots::Model::subgraphs)[0]; }
  std::int64_t code_for(int builtin, std::int64_t version);
  void set_metadata(std::string_view name, std::string text);
  void require_release();
  std::vector<bool> drop_unread_operators(const Ints& inputs, const Ints& outputs);
  void renumber_tensors(std::vector<bool> used);
  void renumber_buffers();
  void renumber_codes();

  File file_;
  std::vector<Table> old_tensors_, old_operators_;
  std::vector<Table> tensors_, operators_;
  /// By operator: whether it stays though nothing reads it.
  std::vector<bool> has_effect_;
  /// Numbers in the input that nothing referred to. They stay, since something unknown may.
  std::vector<bool> was_idle_buffer_;
  NamePool names_;
  std::map<std::pair<Ints, Ints>, std::int64_t> lists_;
  std::map<std::pair<const char*, std::size_t>, std::int64_t> buffers_;
  /// The newest release of the runtime that a new version of an op needs, as its numbers.
  Ints release_;
};

}  // namespace untwist::tflite

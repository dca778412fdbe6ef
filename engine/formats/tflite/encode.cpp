// Writes a tree of tables as a file, in four parts:
//
//   1. the tables, which FlatBufferBuilder lays out;
//   2. the buffers' vectors, as references into the input, so that no weight is held in memory;
//   3. the bytes that the input too kept past its flatbuffer;
//   4. what followed those in the input, such as an archive of associated files.
//
// An offset only has to point forward, so part 1 can point into the others. If some table is newer
// than the schema, part 4 is the whole input, and that table and the weights are used where they
// lie.
#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <map>

#include "engine/formats/tflite/archive.hpp"
#include "engine/formats/tflite/table.hpp"
#include "engine/support/error.hpp"

namespace untwist::tflite {
namespace {

/// Of a buffer's data, as LiteRT's kernels want it.
constexpr std::size_t kDataAlignment = 16;

bool has_newer_table(const Table& table) {
  return table.newer_at != 0 || std::ranges::any_of(table.fields, [](const Table::Field& field) {
           return std::ranges::any_of(field.tables, has_newer_table);
         });
}

/// Part 2 or part 3. Equal references share their bytes.
class DataSection {
 public:
  explicit DataSection(bool has_lengths) : has_lengths_(has_lengths) {}

  /// Where the bytes start in this section.
  std::uint64_t place(const SharedBytes& bytes) {
    const auto [entry, is_new] = places_.try_emplace({bytes.view.data(), bytes.view.size()});
    if (!is_new) return entry->second;
    const auto length = static_cast<std::uint32_t>(bytes.view.size());
    align(has_lengths_ ? sizeof length : 0);
    if (has_lengths_) content_.text() += as_chars(std::as_bytes(std::span(&length, 1)));
    entry->second = content_.size();
    content_.append(bytes);
    return entry->second;
  }

  const Rope& finish() {
    align(0);
    return content_;
  }

 private:
  void align(std::size_t ahead) {
    const std::size_t over = (content_.size() + ahead) % kDataAlignment;
    content_.text().append((kDataAlignment - over) % kDataAlignment, '\0');
  }

  bool has_lengths_;
  Rope content_;
  std::map<std::pair<const char*, std::size_t>, std::uint64_t> places_;
};

class FileEncoder {
 public:
  explicit FileEncoder(const File& file) : file_(file), keeps_input_(has_newer_table(file.model)) {}

  Rope encode() {
    build();
    // Places in parts 3 and 4 depend on the sizes of the parts before them, which are now known.
    head_size_ = builder_.GetSize();
    near_size_ = near_.finish().size();
    far_size_ = far_.finish().size();
    if (keeps_input_ || far_size_ > 0) build();
    if (head_size_ + near_size_ >= FLATBUFFERS_MAX_BUFFER_SIZE ||
        farthest_ >= FLATBUFFERS_MAX_BUFFER_SIZE) {
      throw OutputError("the model passes the 2 GiB that a flatbuffer can hold");
    }
    Rope out(std::string(reinterpret_cast<const char*>(builder_.GetBufferPointer()), head_size_));
    out.append(near_.finish());
    out.append(far_.finish());
    const std::size_t from = keeps_input_ ? 0 : file_.end;
    if (file_.bytes.view.find_first_not_of('\0', from) != std::string_view::npos) {
      append_with_archive(out, file_.bytes, from);
    }
    return out;
  }

 private:
  void build() {
    builder_.Clear();
    builder_.Align(kDataAlignment);
    builder_.Finish(flatbuffers::Offset<void>(write(file_.model)), "TFL3");
  }

  /// These give places that count from the end of part 1.
  std::uint64_t in_input(std::size_t place) const { return near_size_ + far_size_ + place; }
  std::uint64_t place(const SharedBytes& bytes, bool is_far) {
    const std::string_view input = file_.bytes.view;
    const std::less_equal<> ordered;
    const bool stays = keeps_input_ && ordered(input.data(), bytes.view.data()) &&
                       ordered(bytes.view.data(), input.data() + input.size());
    if (stays) return in_input(bytes.view.data() - input.data());
    return is_far ? near_size_ + far_.place(bytes) : near_.place(bytes);
  }

  void point_past_tables(flatbuffers::voffset_t field, std::uint64_t place) {
    builder_.Align(4);
    const std::uint64_t distance = 4 + builder_.GetSize() + place;
    farthest_ = std::max(farthest_, distance);
    builder_.AddElement(field, static_cast<flatbuffers::uoffset_t>(distance));
  }

  /// Writes what a field points to in part 1. Gives 0 for any other field.
  flatbuffers::uoffset_t write_target(const Table& table, const Table::Field& field) {
    switch (table.schema->fields[field.slot]) {
      case 's': return builder_.CreateString(field.bytes.view.data(), field.bytes.view.size()).o;
      case 'B': return builder_.CreateVector(table.list<std::uint8_t>(field.slot)).o;
      case 'H': return builder_.CreateVector(table.list<std::uint16_t>(field.slot)).o;
      case 'I': return builder_.CreateVector(table.list<std::uint32_t>(field.slot)).o;
      case 'L': return builder_.CreateVector(table.list<std::uint64_t>(field.slot)).o;
      case 't':
      case 'u': return field.tables[0].newer_at == 0 ? write(field.tables[0]) : 0;
      case 'T': {
        std::vector<flatbuffers::Offset<void>> items;
        items.reserve(field.tables.size());
        for (const Table& item : field.tables) items.emplace_back(write(item));
        return builder_.CreateVector(items).o;
      }
      default: return 0;
    }
  }

  flatbuffers::uoffset_t write(const Table& table) {
    if (table.newer_at != 0)
      throw InternalError("a table that is newer than the schema was changed");
    std::vector<flatbuffers::uoffset_t> targets;
    targets.reserve(table.fields.size());
    for (const Table::Field& field : table.fields) targets.push_back(write_target(table, field));
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (std::size_t k = 0; k < targets.size(); ++k) {
      const Table::Field& field = table.fields[k];
      const flatbuffers::voffset_t id = flatbuffers::FieldIndexToOffset(field.slot);
      const char kind = table.schema->fields[field.slot];
      if (targets[k] != 0) {
        builder_.AddOffset(id, flatbuffers::Offset<void>(targets[k]));
      } else if (kind == 'b') {
        builder_.AddElement(id, static_cast<std::uint8_t>(field.number));
      } else if (kind == 'i') {
        builder_.AddElement(id, static_cast<std::int32_t>(field.number));
      } else if (kind == 'p' && field.bytes.view.data() != nullptr) {
        builder_.AddElement<std::uint64_t>(id, head_size_ + place(field.bytes, true));
      } else if (kind == 'l' || kind == 'p') {
        builder_.AddElement(id, field.number);
      } else if (kind == 'D') {
        point_past_tables(id, place(field.bytes, false) - 4);
      } else {
        point_past_tables(id, in_input(field.tables[0].newer_at));
      }
    }
    return builder_.EndTable(start);
  }

  const File& file_;
  const bool keeps_input_;
  flatbuffers::FlatBufferBuilder builder_;
  DataSection near_{true};
  DataSection far_{false};
  std::uint64_t head_size_ = 0, near_size_ = 0, far_size_ = 0;
  std::uint64_t farthest_ = 0;
};

}  // namespace

Rope encode_file(const File& file) { return FileEncoder(file).encode(); }

}  // namespace untwist::tflite

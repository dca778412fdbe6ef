#include "engine/formats/tflite/table.hpp"

#include <flatbuffers/flatbuffers.h>
#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/limits.hpp"
#include "engine/formats/reading.hpp"

namespace untwist::tflite {
namespace {

namespace fb = flatbuffers;

/// Walks a flatbuffer by its schema, and asks the library's verifier before each step.
class TableParser {
 public:
  explicit TableParser(const SharedBytes& file)
      : file_(file),
        start_(reinterpret_cast<const std::uint8_t*>(file.view.data())),
        verifier_(start_, std::min<std::size_t>(file.view.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1),
                  limits::kMaxNesting, ~fb::uoffset_t{0}),
        budget_(limits::kMaxSharing * file.view.size()) {}

  File parse() {
    if (file_.view.size() < sizeof(fb::uoffset_t) + fb::kFileIdentifierLength) {
      throw Refusal{file_.view.empty() ? "the file is empty" : "the file is truncated"};
    }
    if (!fb::BufferHasIdentifier(start_, "TFL3")) {
      throw Refusal{"this is not a TFLite model: it lacks the identifier TFL3"};
    }
    Table model = read_table(follow(start_, model_schema()), &model_schema(), model_schema());
    return {file_, std::move(model), end_};
  }

 private:
  /// `reach` is how far into the file the part would go.
  [[noreturn]] void refuse(const std::uint8_t* at, const Schema& part,
                           std::uint64_t reach = 0) const {
    if (reach > file_.view.size()) {
      throw Refusal{
          fmt::format("the file is truncated or damaged: it ends at byte {}, and the {} at "
                      "byte {} needs more",
                      file_.view.size(), part.name, at - start_)};
    }
    throw Refusal{fmt::format("the file is damaged: bad {} at byte {}", part.name, at - start_)};
  }

  /// Many offsets may lead to one part, and each then costs memory and time.
  void note(const std::uint8_t* at, std::size_t size, std::size_t cost) {
    end_ = std::max(end_, static_cast<std::size_t>(at - start_) + size);
    if (cost > budget_) throw Refusal{"the file is damaged: it refers to the same parts too often"};
    budget_ -= cost;
  }

  const std::uint8_t* follow(const std::uint8_t* offset, const Schema& part) const {
    const std::size_t place = offset - start_;
    if (!verifier_.Verify<fb::uoffset_t>(place)) refuse(offset, part, place + 4);
    const fb::uoffset_t step = verifier_.VerifyOffset(place);
    if (step == 0) refuse(offset, part, place + fb::ReadScalar<fb::uoffset_t>(offset) + 4);
    return offset + step;
  }

  template <class T>
  T read_number(const std::uint8_t* at, const Schema& part) const {
    const std::size_t place = at - start_;
    if (!verifier_.Verify<T>(place)) refuse(at, part, place + sizeof(T));
    return fb::ReadScalar<T>(at);
  }

  std::string_view read_vector(const std::uint8_t* offset, char kind, const Schema& part) {
    const std::uint8_t* at = follow(offset, part);
    const std::size_t width = kind == 'H'                  ? 2
                              : kind == 'I' || kind == 'T' ? 4
                              : kind == 'L'                ? 8
                                                           : 1;
    const std::size_t size = read_number<fb::uoffset_t>(at, part) * width;
    const std::size_t whole = 4 + size + (kind == 's' ? 1 : 0);
    const bool fits = kind == 's' ? verifier_.VerifyString(reinterpret_cast<const fb::String*>(at))
                                  : verifier_.VerifyVectorOrString(at, width);
    if (!fits) refuse(at, part, at - start_ + whole);
    note(at, whole, kind == 'D' ? 0 : size);
    return file_.view.substr(at - start_ + 4, size);
  }

  /// `owner` is named in messages if the table has no schema.
  Table read_table(const std::uint8_t* at, const Schema* schema, const Schema& owner) {
    const Schema& part = schema != nullptr ? *schema : owner;
    const auto* stored = reinterpret_cast<const fb::Table*>(at);
    if (!stored->VerifyTableStart(verifier_)) {
      refuse(at, part,
             std::max<std::int64_t>(0, at - start_ - read_number<fb::soffset_t>(at, part)) + 4);
    }
    const std::size_t list_size = fb::ReadScalar<fb::voffset_t>(stored->GetVTable());
    note(stored->GetVTable(), list_size, list_size + 16);
    note(at, 4, 0);
    Table table{schema};
    if (schema == nullptr) table.newer_at = at - start_;
    for (int slot = 0; schema != nullptr && 4 + 2 * static_cast<std::size_t>(slot) < list_size;
         ++slot) {
      const std::uint8_t* field = stored->GetAddressOf(fb::FieldIndexToOffset(slot));
      if (field != nullptr && slot >= std::ssize(schema->fields)) {
        table.newer_at = at - start_;
      } else if (field != nullptr) {
        read_field(field, slot, table);
      }
    }
    if (const std::size_t slot = part.fields.find('p');
        schema != nullptr && slot != std::string::npos) {
      find_outer_bytes(at, static_cast<int>(slot), table);
    }
    verifier_.EndTable();
    return table;
  }

  void read_field(const std::uint8_t* at, int slot, Table& table) {
    const Schema& part = *table.schema;
    const char kind = part.fields[slot];
    Table::Field field{slot};
    if (kind == 'b') {
      field.number = read_number<std::uint8_t>(at, part);
    } else if (kind == 'i') {
      field.number = read_number<std::int32_t>(at, part);
    } else if (kind == 'l' || kind == 'p') {
      field.number = read_number<std::int64_t>(at, part);
    } else if (kind == 't' || kind == 'u') {
      // Readers ignore the table of a union whose type is 0.
      if (kind == 'u' && table.number(slot - 1) == 0) return;
      field.tables.push_back(
          read_table(follow(at, part), part.child(slot, table.number(slot - 1)), part));
    } else if (kind == 'T') {
      const std::string_view offsets = read_vector(at, kind, part);
      const auto* first = reinterpret_cast<const std::uint8_t*>(offsets.data());
      for (std::size_t k = 0; k < offsets.size(); k += 4) {
        field.tables.push_back(read_table(follow(first + k, part), part.child(slot), part));
      }
    } else {
      field.bytes = {read_vector(at, kind, part), file_.owner};
    }
    note(at, kind == 'b' ? 1 : kind == 'l' || kind == 'p' ? 8 : 4, 0);
    table.fields.push_back(std::move(field));
  }

  /// Writers use the places 0 and 1 for bytes that are not there.
  void find_outer_bytes(const std::uint8_t* at, int slot, Table& table) {
    const auto place = static_cast<std::uint64_t>(table.number(slot));
    const auto size = static_cast<std::uint64_t>(table.number(slot + 1));
    if (place <= 1) return;
    if (place > file_.view.size() || size > file_.view.size() - place)
      refuse(at, *table.schema, ~0ULL);
    table.at(slot).bytes = {file_.view.substr(place, size), file_.owner};
    note(start_ + place, size, 0);
  }

  const SharedBytes& file_;
  const std::uint8_t* start_;
  fb::Verifier verifier_;
  std::uint64_t budget_;
  std::size_t end_ = 0;
};

}  // namespace

const Table::Field* Table::find(int slot) const {
  const auto found = std::ranges::find(fields, slot, &Field::slot);
  return found == fields.end() ? nullptr : &*found;
}

std::int64_t Table::number(int slot, std::int64_t fallback) const {
  const Field* field = find(slot);
  return field == nullptr ? fallback : field->number;
}

std::string_view Table::bytes(int slot) const {
  const Field* field = find(slot);
  return field == nullptr ? std::string_view() : field->bytes.view;
}

std::span<const Table> Table::tables(int slot) const {
  const Field* field = find(slot);
  return field == nullptr ? std::span<const Table>() : field->tables;
}

Ints Table::ints(int slot) const {
  const std::vector<std::int32_t> narrow = list<std::int32_t>(slot);
  return {narrow.begin(), narrow.end()};
}

Table::Field& Table::at(int slot) {
  const auto found = std::ranges::find(fields, slot, &Field::slot);
  return found == fields.end() ? fields.emplace_back(Field{slot}) : *found;
}

std::span<Table> Table::edit(int slot) { return has(slot) ? at(slot).tables : std::span<Table>(); }

void Table::erase(int slot) {
  std::erase_if(fields, [&](const Field& field) { return field.slot == slot; });
}

void Table::set_ints(int slot, std::span<const std::int64_t> values) {
  const std::vector<std::int32_t> narrow(values.begin(), values.end());
  set_bytes(slot, std::string(as_chars(std::as_bytes(std::span(narrow)))));
}

Table& Table::add(int slot) {
  const Schema* inner = schema->child(slot, number(slot - 1));
  return at(slot).tables.emplace_back(Table{inner});
}

File parse_file(const SharedBytes& bytes) { return TableParser(bytes).parse(); }

}  // namespace untwist::tflite

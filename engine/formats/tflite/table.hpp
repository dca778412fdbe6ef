// A .tflite file as a tree of tables that can be changed. Vectors and weights stay in the file's
// bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/files/rope.hpp"
#include "engine/formats/tflite/schema.hpp"

namespace untwist::tflite {

using Ints = std::vector<std::int64_t>;

struct Table {
  /// Its letter in the schema says which member holds it.
  struct Field {
    int slot = 0;
    std::int64_t number = 0;
    SharedBytes bytes;
    std::vector<Table> tables;
  };

  /// Null for a member of a union that is newer than the schema.
  const Schema* schema = nullptr;
  /// Those that are present.
  std::vector<Field> fields;
  /// If it has fields that the schema lacks, its place in the file; else 0. Such a field may be an
  /// offset, so the table cannot be copied, only referred to where it lies.
  std::size_t newer_at = 0;

  const Field* find(int slot) const;
  bool has(int slot) const { return find(slot) != nullptr; }
  std::int64_t number(int slot, std::int64_t fallback = 0) const;
  std::string_view bytes(int slot) const;
  std::span<const Table> tables(int slot) const;
  /// Null if it is absent.
  const Table* table(int slot) const {
    return tables(slot).empty() ? nullptr : tables(slot).data();
  }
  template <class T>
  std::vector<T> list(int slot) const {
    std::vector<T> items(bytes(slot).size() / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), bytes(slot).data(), items.size() * sizeof(T));
    return items;
  }
  /// A vector of 32-bit integers.
  Ints ints(int slot) const;

  /// Adds the field if it is absent.
  Field& at(int slot);
  /// The tables in a slot, without adding it.
  std::span<Table> edit(int slot);
  void erase(int slot);
  void set(int slot, std::int64_t value) { at(slot).number = value; }
  void set_bytes(int slot, std::string value) {
    at(slot).bytes = SharedBytes::own(std::move(value));
  }
  void set_ints(int slot, std::span<const std::int64_t> values);
  /// Appends an empty table of the right schema to a slot. A union's type must have been set.
  Table& add(int slot);
};

struct File {
  SharedBytes bytes;
  Table model;
  /// Where the last thing that the tables refer to ends. What follows may be an archive.
  std::size_t end = 0;
};

/// Verifies every table that the schema knows. Throws a Refusal.
File parse_file(const SharedBytes& bytes);

/// The flatbuffer, then the weights, then whatever followed them in the file that was parsed.
Rope encode_file(const File& file);

}  // namespace untwist::tflite

// Protobuf's wire format over protozero, with every field's type checked and its place known.
#pragma once

#include <cstdint>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/files/rope.hpp"

namespace untwist::wire {

/// Bytes that are no protobuf, or not the message that was expected.
struct Malformed {
  const char* at;
  bool truncated = false;
};

enum class Type : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// Each accessor throws Malformed for a field of another type.
struct Field {
  std::uint32_t number = 0;
  Type type = Type::varint;
  /// The whole field, tag included.
  std::string_view encoded;
  std::string_view payload;

  std::string_view bytes() const { return expect(Type::bytes); }
  std::int64_t integer() const;
  float real() const;
  /// Appends a repeated field's elements, packed or not.
  void append_to(std::vector<std::int64_t>& list) const;
  void append_to(std::vector<float>& list) const;
  /// The elements of a repeated integer field, packed or not, for take_varint().
  std::string_view varints() const { return type == Type::varint ? payload : bytes(); }
  /// The elements of a repeated float or double field, packed or not, as little-endian bytes.
  std::string_view fixed(Type element) const;

 private:
  std::string_view expect(Type wanted) const {
    if (type != wanted) throw Malformed{encoded.data()};
    return payload;
  }
};

std::uint64_t take_long_varint(std::string_view& bytes);
/// Takes a number from the front of `bytes`. Throws Malformed.
inline std::uint64_t take_varint(std::string_view& bytes) {
  if (bytes.empty() || static_cast<unsigned char>(bytes[0]) >= 0x80) return take_long_varint(bytes);
  const auto value = static_cast<unsigned char>(bytes[0]);
  bytes.remove_prefix(1);
  return value;
}

/// The fields of a message: `for (const Field& field : Fields(bytes))`.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const { return *this; }
  std::nullptr_t end() const { return nullptr; }
  bool operator!=(std::nullptr_t) const { return field_.number != 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

inline Fields& Fields::operator++() {
  field_.number = 0;
  if (rest_.empty()) return *this;
  const char* const start = rest_.data();
  const std::uint64_t tag = take_varint(rest_);
  if (tag >> 3 == 0 || tag >> 32 != 0) throw Malformed{start};
  field_.number = static_cast<std::uint32_t>(tag >> 3);
  field_.type = static_cast<Type>(tag & 7);
  std::uint64_t size = 0;
  switch (field_.type) {
    case Type::varint: {
      std::string_view after = rest_;
      take_varint(after);
      size = rest_.size() - after.size();
      break;
    }
    case Type::fixed64: size = 8; break;
    case Type::fixed32: size = 4; break;
    case Type::bytes: size = take_varint(rest_); break;
    default: throw Malformed{start};
  }
  if (size > rest_.size()) throw Malformed{start, true};
  field_.payload = rest_.substr(0, size);
  rest_.remove_prefix(size);
  field_.encoded = {start, rest_.data()};
  return *this;
}

/// The last field `number` of a message, which is the one that counts. Its number is 0 if absent.
Field find(std::string_view message, std::uint32_t number);
/// That field's bytes, or none.
std::string_view find_bytes(std::string_view message, std::uint32_t number);
/// The same for a field that holds one message. Throws Malformed if it comes in several pieces,
/// which protobuf would merge: no writer makes those, and taking the last would misread them.
std::string_view find_message(std::string_view message, std::uint32_t number);
/// A message with no field `number`.
std::string without(std::string_view message, std::uint32_t number);

inline void put_varint(std::string& out, std::uint64_t value) {
  protozero::add_varint_to_buffer(&out, value);
}
inline void put_tag(std::string& out, std::uint32_t number, Type type) {
  put_varint(out, number << 3 | static_cast<std::uint32_t>(type));
}
inline void put_integer(std::string& out, std::uint32_t number, std::int64_t value) {
  put_tag(out, number, Type::varint);
  put_varint(out, static_cast<std::uint64_t>(value));
}
inline void put_bytes(std::string& out, std::uint32_t number, std::string_view bytes) {
  put_tag(out, number, Type::bytes);
  put_varint(out, bytes.size());
  out += bytes;
}
inline void put_unless_empty(std::string& out, std::uint32_t number, std::string_view bytes) {
  if (!bytes.empty()) put_bytes(out, number, bytes);
}
void put_real(std::string& out, std::uint32_t number, float value);
void put_bytes(Rope& out, std::uint32_t number, SharedBytes bytes);
void put_message(Rope& out, std::uint32_t number, const Rope& message);

}  // namespace untwist::wire

#include "engine/formats/onnx/wire.hpp"

#include <bit>
#include <cstring>

namespace untwist::wire {

static_assert(std::endian::native == std::endian::little, "tensors are used as they are stored");

std::uint64_t take_long_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  try {
    const std::uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    throw Malformed{bytes.data(), true};
  } catch (const protozero::exception&) {
    throw Malformed{bytes.data()};
  }
}

std::int64_t Field::integer() const {
  std::string_view rest = expect(Type::varint);
  return static_cast<std::int64_t>(take_varint(rest));
}

float Field::real() const {
  float value = 0;
  std::memcpy(&value, expect(Type::fixed32).data(), sizeof value);
  return value;
}

void Field::append_to(std::vector<std::int64_t>& list) const {
  std::string_view rest = varints();
  while (!rest.empty()) list.push_back(static_cast<std::int64_t>(take_varint(rest)));
}

void Field::append_to(std::vector<float>& list) const {
  const std::string_view data = fixed(Type::fixed32);
  const std::size_t held = list.size();
  list.resize(held + data.size() / sizeof(float));
  if (!data.empty()) std::memcpy(list.data() + held, data.data(), data.size());
}

std::string_view Field::fixed(Type element) const {
  if (type == element) return payload;
  if (bytes().size() % (element == Type::fixed32 ? 4 : 8) != 0) throw Malformed{encoded.data()};
  return payload;
}

Field find(std::string_view message, std::uint32_t number) {
  Field found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field;
  }
  return found;
}

std::string_view find_bytes(std::string_view message, std::uint32_t number) {
  const Field field = find(message, number);
  return field.number == 0 ? std::string_view() : field.bytes();
}

std::string_view find_message(std::string_view message, std::uint32_t number) {
  Field found;
  for (const Field& field : Fields(message)) {
    if (field.number != number) continue;
    if (found.number != 0) throw Malformed{field.encoded.data()};
    found = field;
  }
  return found.number == 0 ? std::string_view() : found.bytes();
}

std::string without(std::string_view message, std::uint32_t number) {
  std::string rest;
  for (const Field& field : Fields(message)) {
    if (field.number != number) rest += field.encoded;
  }
  return rest;
}

void put_real(std::string& out, std::uint32_t number, float value) {
  put_tag(out, number, Type::fixed32);
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_bytes(Rope& out, std::uint32_t number, SharedBytes bytes) {
  put_tag(out.text(), number, Type::bytes);
  put_varint(out.text(), bytes.view.size());
  out.append(std::move(bytes));
}

void put_message(Rope& out, std::uint32_t number, const Rope& message) {
  put_tag(out.text(), number, Type::bytes);
  put_varint(out.text(), message.size());
  out.append(message);
}

}  // namespace untwist::wire

#include "library/optimizer/calls/format.hpp"

#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace untwist::calls {
namespace {

/// Fields of ONNX's AttributeProto.
enum Field : protozero::pbf_tag_type { kType = 20, kRefAttrName = 21 };

std::int32_t attribute_type(const AttributeValue& value) {
  if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) {
    protozero::pbf_reader reader(opaque->encoded);
    return reader.next(kType, protozero::pbf_wire_type::varint) ? reader.get_enum() : 0;
  }
  // ONNX's numbers for the other alternatives of AttributeValue, in their order.
  constexpr std::array<std::int32_t, std::variant_size_v<AttributeValue> - 1> kTypes{2, 1, 3, 7,
                                                                                     6, 8, 4};
  return kTypes[value.index()];
}

}  // namespace

Attribute reference(const std::string& name, const Attribute& given) {
  OpaqueAttribute opaque;
  protozero::pbf_writer writer(opaque.encoded);
  writer.add_enum(kType, attribute_type(given.value));
  writer.add_string(kRefAttrName, given.name);
  return {name, std::move(opaque)};
}

std::string referent(const Attribute& attribute) {
  const auto* opaque = std::get_if<OpaqueAttribute>(&attribute.value);
  if (opaque == nullptr) return {};
  protozero::pbf_reader reader(opaque->encoded);
  return reader.next(kRefAttrName, protozero::pbf_wire_type::length_delimited) ? reader.get_string()
                                                                               : std::string{};
}

}  // namespace untwist::calls

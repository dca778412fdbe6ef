#include "engine/formats/onnx/tensor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/support/source.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::onnx {
namespace {

using wire::Field;
using wire::Fields;

/// The field that holds a type's elements when they are not raw.
std::uint32_t typed_field(DType dtype) {
  switch (dtype) {
    case DType::f32:
    case DType::c64: return TensorProto::float_data;
    case DType::f64:
    case DType::c128: return TensorProto::double_data;
    case DType::i64: return TensorProto::int64_data;
    case DType::u32:
    case DType::u64: return TensorProto::uint64_data;
    case DType::string: return TensorProto::string_data;
    default: return TensorProto::int32_data;
  }
}

SharedBytes decode_typed(DType dtype, std::span<const Field> fields,
                         const std::shared_ptr<const void>& owner) {
  const std::uint32_t holder = typed_field(dtype);
  std::string bytes;
  if (holder == TensorProto::float_data || holder == TensorProto::double_data) {
    const auto type = holder == TensorProto::float_data ? wire::Type::fixed32 : wire::Type::fixed64;
    if (fields.size() == 1) return {fields[0].fixed(type), owner};
    for (const Field& field : fields) bytes += field.fixed(type);
    return SharedBytes::own(std::move(bytes));
  }
  std::size_t count = 0;
  for (const Field& field : fields) {
    count += std::ranges::count_if(field.varints(), [](unsigned char c) { return c < 0x80; });
  }
  // 2-bit and 4-bit elements come packed, a byte in each number. 6-bit ones come one in each.
  const int bits = bit_width(dtype) < 6 ? 8 : bit_width(dtype);
  bytes.resize((count * bits + 7) / 8);
  std::size_t next = 0;
  for (const Field& field : fields) {
    for (std::string_view rest = field.varints(); !rest.empty();) {
      const std::uint64_t number = wire::take_varint(rest);
      store_bits(reinterpret_cast<std::byte*>(bytes.data()), bits, next++,
                 dtype == DType::boolean ? number != 0 : number);
    }
  }
  return SharedBytes::own(std::move(bytes));
}

std::uint64_t parse_size(std::string_view key, std::string_view text) {
  if (const auto size = to_number<std::uint64_t>(text)) return *size;
  throw Refusal{fmt::format("the {} of its external data is {}, not a size", key, quote(text))};
}

/// A TensorProto, with its data not yet looked at.
struct Stored {
  Tensor tensor;
  TensorOrigin origin;
  std::optional<std::string_view> raw;
  std::vector<Field> typed;
  std::vector<std::string_view> entries;
};

Stored scan(std::string_view message) {
  Stored stored;
  std::int64_t dtype = 0;
  for (const Field& field : Fields(message)) {
    switch (field.number) {
      case TensorProto::dims: field.append_to(stored.tensor.dims); break;
      case TensorProto::data_type: dtype = field.integer(); break;
      case TensorProto::name: stored.origin.name = field.bytes(); break;
      case TensorProto::raw_data: stored.raw = field.bytes(); break;
      case TensorProto::external_data: stored.entries.push_back(field.bytes()); break;
      case TensorProto::data_location:
        stored.origin.external = field.integer() == DataLocation::EXTERNAL;
        break;
      case TensorProto::segment: throw Refusal{"it is stored in segments, which no runtime reads"};
      case TensorProto::float_data:
      case TensorProto::int32_data:
      case TensorProto::string_data:
      case TensorProto::int64_data:
      case TensorProto::double_data:
      case TensorProto::uint64_data: stored.typed.push_back(field); break;
      default: stored.origin.passthrough += field.encoded;
    }
  }
  if (dtype <= 0 || dtype > 255) throw Refusal{fmt::format("{} is not an element type", dtype)};
  stored.tensor.dtype = static_cast<DType>(dtype);
  return stored;
}

SharedBytes read_external(const Stored& stored, std::optional<std::uint64_t> length,
                          Reading& reading) {
  std::string_view location;
  std::uint64_t offset = 0;
  for (const std::string_view entry : stored.entries) {
    const std::string_view key = wire::find_bytes(entry, StringStringEntryProto::key);
    const std::string_view value = wire::find_bytes(entry, StringStringEntryProto::value);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_size(key, value);
    // A length of 0 means "not given" to ONNX's loader and to ONNX Runtime.
    if (key == "length" && parse_size(key, value) != 0) length = parse_size(key, value);
  }
  reading.model.storage.external_data = true;
  return reading.data(location, offset, length);
}

void read_strings(Stored& stored, std::uint64_t count) {
  for (const Field& field : stored.typed) stored.tensor.strings.emplace_back(field.bytes());
  if (stored.tensor.strings.size() == count) return;
  throw Refusal{fmt::format("it holds {} strings, and its shape needs {}",
                            stored.tensor.strings.size(), count)};
}

/// The position in the dense tensor of each value of a sparse one.
std::vector<std::int64_t> sparse_positions(const Tensor& indices, std::size_t count,
                                           const Tensor& dense) {
  if (!is_integer(indices.dtype)) {
    throw Refusal{"its indices are not integers"};
  }
  const std::vector<std::int64_t> flat{dense.size()};
  const std::vector<std::int64_t>& sizes = indices.dims.size() == 2 ? dense.dims : flat;
  const std::vector<std::int64_t> numbers = to_ints(indices);
  if (numbers.size() != count * sizes.size()) throw Refusal{"its indices do not fit its values"};
  std::vector<std::int64_t> positions(count);
  for (std::size_t k = 0; k < numbers.size(); ++k) {
    const std::int64_t size = sizes[k % sizes.size()];
    if (numbers[k] < 0 || numbers[k] >= size) {
      throw Refusal{fmt::format("its index {} is outside its shape", numbers[k])};
    }
    std::int64_t& position = positions[k / sizes.size()];
    position = position * size + numbers[k];
  }
  return positions;
}

void scatter(const Tensor& values, std::span<const std::int64_t> positions, Tensor& dense,
             Reading& reading) {
  if (dense.dtype == DType::string) {
    reading.count_generated(dense.size(), sizeof(std::string));
    dense.strings.resize(dense.size());
    for (std::size_t k = 0; k < positions.size(); ++k) {
      dense.strings[positions[k]] = values.strings[k];
    }
    return;
  }
  const int bits = bit_width(dense.dtype);
  const std::uint64_t size = byte_count(dense.dtype, dense.size());
  reading.count_generated(size);
  // calloc, so that the pages that stay zero take no memory.
  const std::shared_ptr<std::byte> bytes(static_cast<std::byte*>(std::calloc(size + 1, 1)),
                                         std::free);
  if (!bytes) throw std::bad_alloc();
  const std::byte* source = values.bytes.data();
  for (std::size_t k = 0; k < positions.size(); ++k) {
    if (bits < 8) {
      store_bits(bytes.get(), bits, positions[k], load_bits(source, bits, k));
    } else {
      std::memcpy(bytes.get() + positions[k] * (bits / 8), source + k * (bits / 8), bits / 8);
    }
  }
  dense.bytes = {bytes.get(), size};
  dense.owner = bytes;
}

void check_inline(std::string_view tensor) {
  const Field location = wire::find(tensor, TensorProto::data_location);
  if (location.number == 0 || location.integer() != DataLocation::EXTERNAL) return;
  throw Refusal{"external data is not supported in a list of tensors or in a default attribute"};
}

}  // namespace

TensorPtr read_tensor(std::string_view message, const std::shared_ptr<const void>& owner,
                      Reading& reading) {
  Stored stored = scan(message);
  Tensor& tensor = stored.tensor;
  const std::uint64_t count = checked_count(tensor.dtype, tensor.dims);
  const bool known = bit_width(tensor.dtype) != 0 || tensor.dtype == DType::string;
  const std::uint64_t size = byte_count(tensor.dtype, count);
  if (known) {
    std::erase_if(stored.typed,
                  [&](auto& each) { return each.number != typed_field(tensor.dtype); });
  }
  SharedBytes data;
  if (tensor.dtype == DType::string) {
    read_strings(stored, count);
  } else if (stored.origin.external) {
    data = read_external(stored, known ? std::optional(size) : std::nullopt, reading);
  } else if (stored.raw && (!stored.raw->empty() || stored.typed.empty())) {
    data = {*stored.raw, owner};
  } else if (known) {
    data = decode_typed(tensor.dtype, stored.typed, owner);
  } else {
    for (const Field& field : stored.typed) stored.origin.passthrough += field.encoded;
  }
  if (known && data.view.size() != size) {
    throw Refusal{fmt::format("it holds {} bytes of data, and its {} elements of {} need {}",
                              data.view.size(), count, dtype_name(tensor.dtype), size)};
  }
  tensor.bytes = as_bytes(data.view);
  tensor.owner = std::move(data.owner);
  tensor.origin = std::make_shared<TensorOrigin>(std::move(stored.origin));
  return std::make_shared<Tensor>(std::move(tensor));
}

TensorPtr read_sparse_tensor(std::string_view message, const std::shared_ptr<const void>& owner,
                             Reading& reading, bool in_node) {
  const auto part = [&](std::uint32_t number) {
    return read_tensor(wire::find_message(message, number), owner, reading);
  };
  TensorOrigin origin{.sparse_values = part(SparseTensorProto::values), .sparse_in_node = in_node};
  const bool has_indices = wire::find(message, SparseTensorProto::indices).number != 0;
  origin.sparse_indices = has_indices ? part(SparseTensorProto::indices) : make_ints({});
  std::vector<std::int64_t> dims;
  for (const Field& field : Fields(message)) {
    if (field.number == SparseTensorProto::dims) field.append_to(dims);
    if (field.number > SparseTensorProto::dims) origin.passthrough += field.encoded;
  }
  return make_dense(std::move(origin), std::move(dims), reading);
}

TensorPtr make_dense(TensorOrigin sparse, std::vector<std::int64_t> dims, Reading& reading) {
  const Tensor& values = *sparse.sparse_values;
  Tensor dense{values.dtype, std::move(dims)};
  checked_count(dense.dtype, dense.dims);
  if (bit_width(values.dtype) == 0 && values.dtype != DType::string) {
    throw Refusal{"it is sparse, and of an element type that untwist does not know"};
  }
  scatter(values, sparse_positions(*sparse.sparse_indices, values.size(), dense), dense, reading);
  dense.origin = std::make_shared<TensorOrigin>(std::move(sparse));
  return std::make_shared<Tensor>(std::move(dense));
}

void check_opaque_attribute(std::string_view message) {
  for (const Field& field : Fields(message)) {
    if (field.number == AttributeProto::t || field.number == AttributeProto::tensors) {
      check_inline(field.bytes());
    }
    if (field.number == AttributeProto::sparse_tensor ||
        field.number == AttributeProto::sparse_tensors) {
      check_inline(wire::find_bytes(field.bytes(), SparseTensorProto::values));
      check_inline(wire::find_bytes(field.bytes(), SparseTensorProto::indices));
    }
  }
}

bool is_sparse(const Tensor& tensor) { return tensor.origin && tensor.origin->sparse_values; }

std::string write_entry(std::string_view key, std::string_view value) {
  std::string entry;
  wire::put_bytes(entry, StringStringEntryProto::key, key);
  wire::put_bytes(entry, StringStringEntryProto::value, value);
  return entry;
}

Rope write_tensor(const Tensor& tensor, std::string_view name, DataFile& data) {
  Rope out;
  std::string& text = out.text();
  for (const std::int64_t size : tensor.dims) wire::put_integer(text, TensorProto::dims, size);
  wire::put_integer(text, TensorProto::data_type, static_cast<std::int64_t>(tensor.dtype));
  for (const std::string& each : tensor.strings)
    wire::put_bytes(text, TensorProto::string_data, each);
  wire::put_unless_empty(text, TensorProto::name, name);
  if (data.takes(tensor)) {
    const auto put_entry = [&](std::string_view key, std::string_view value) {
      wire::put_bytes(text, TensorProto::external_data, write_entry(key, value));
    };
    const std::uint64_t offset = data.add(tensor);
    put_entry("location", data.name());
    put_entry("offset", std::to_string(offset));
    put_entry("length", std::to_string(tensor.bytes.size()));
    wire::put_integer(text, TensorProto::data_location, DataLocation::EXTERNAL);
  } else if (!tensor.bytes.empty()) {
    wire::put_bytes(out, TensorProto::raw_data, {as_chars(tensor.bytes), tensor.owner});
  }
  if (tensor.origin && !is_sparse(tensor)) text += tensor.origin->passthrough;
  return out;
}

Rope write_sparse_tensor(const Tensor& tensor, std::string_view name, DataFile& data) {
  const TensorOrigin& origin = *tensor.origin;
  Rope out;
  wire::put_message(out, SparseTensorProto::values,
                    write_tensor(*origin.sparse_values, name, data));
  wire::put_message(out, SparseTensorProto::indices,
                    write_tensor(*origin.sparse_indices, {}, data));
  for (const std::int64_t size : tensor.dims) {
    wire::put_integer(out.text(), SparseTensorProto::dims, size);
  }
  out.text() += origin.passthrough;
  return out;
}

}  // namespace untwist::onnx

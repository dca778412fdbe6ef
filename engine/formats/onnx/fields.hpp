// The field numbers of onnx.proto. A test compares each with the onnx package's own.
#pragma once

#include <cstdint>

namespace untwist::onnx {

// clang-format off
struct ModelProto { enum : std::uint32_t {
  ir_version = 1, producer_name = 2, producer_version = 3, domain = 4, model_version = 5,
  doc_string = 6, graph = 7, opset_import = 8, metadata_props = 14, training_info = 20,
  functions = 25 }; };
struct OperatorSetIdProto { enum : std::uint32_t { domain = 1, version = 2 }; };
struct StringStringEntryProto { enum : std::uint32_t { key = 1, value = 2 }; };
struct GraphProto { enum : std::uint32_t {
  node = 1, name = 2, initializer = 5, doc_string = 10, input = 11, output = 12, value_info = 13,
  quantization_annotation = 14, sparse_initializer = 15 }; };
struct TensorAnnotation { enum : std::uint32_t {
  tensor_name = 1, quant_parameter_tensor_names = 2 }; };
struct FunctionProto { enum : std::uint32_t {
  name = 1, input = 4, output = 5, attribute = 6, node = 7, opset_import = 9, domain = 10,
  attribute_proto = 11, value_info = 12, overload = 13 }; };
struct NodeProto { enum : std::uint32_t {
  input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8,
  device_configurations = 10 }; };
struct NodeDeviceConfigurationProto { enum : std::uint32_t { sharding_spec = 2 }; };
struct ShardingSpecProto { enum : std::uint32_t { tensor_name = 1 }; };
struct AttributeProto { enum : std::uint32_t {
  name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8, strings = 9, tensors = 10,
  graphs = 11, type = 20, ref_attr_name = 21, sparse_tensor = 22, sparse_tensors = 23 }; };
struct AttributeType { enum : std::int64_t {
  UNDEFINED = 0, FLOAT = 1, INT = 2, STRING = 3, TENSOR = 4, GRAPH = 5, FLOATS = 6, INTS = 7,
  STRINGS = 8, GRAPHS = 10, SPARSE_TENSOR = 11 }; };
struct TensorProto { enum : std::uint32_t {
  dims = 1, data_type = 2, segment = 3, float_data = 4, int32_data = 5, string_data = 6,
  int64_data = 7, name = 8, raw_data = 9, double_data = 10, uint64_data = 11, external_data = 13,
  data_location = 14 }; };
struct DataLocation { enum : std::int64_t { EXTERNAL = 1 }; };
struct SparseTensorProto { enum : std::uint32_t { values = 1, indices = 2, dims = 3 }; };
struct ValueInfoProto { enum : std::uint32_t { name = 1, type = 2 }; };
struct TypeProto { enum : std::uint32_t {
  tensor_type = 1, sequence_type = 4, map_type = 5, denotation = 6, optional_type = 9 }; };
struct SequenceTypeProto { enum : std::uint32_t { elem_type = 1 }; };
struct MapTypeProto { enum : std::uint32_t { key_type = 1, value_type = 2 }; };
struct TensorTypeProto { enum : std::uint32_t { elem_type = 1, shape = 2 }; };
struct TensorShapeProto { enum : std::uint32_t { dim = 1 }; };
struct Dimension { enum : std::uint32_t { dim_value = 1, dim_param = 2 }; };
struct TrainingInfoProto { enum : std::uint32_t {
  algorithm = 2, initialization_binding = 3, update_binding = 4 }; };
// clang-format on

}  // namespace untwist::onnx

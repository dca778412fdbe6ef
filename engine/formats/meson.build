formats_lib = static_library(
  'formats',
  'data_file.cpp',
  'identify.cpp',
  'input_file.cpp',
  'model_file.cpp',
  'naming.cpp',
  'onnx_reader.cpp',
  'onnx_tensor.cpp',
  'onnx_type.cpp',
  'onnx_writer.cpp',
  'output_files.cpp',
  'reading.cpp',
  'rope_writer.cpp',
  'text_attribute.cpp',
  'text_parser.cpp',
  'text_printer.cpp',
  'text_tensor.cpp',
  'text_tokens.cpp',
  'text_type.cpp',
  'wire.cpp',
  dependencies: tensor_dep,
)
formats_dep = declare_dependency(link_with: formats_lib, dependencies: tensor_dep)

# Apart from the rest, so that only programs that read e-graphs need zlib.
egraph_json_dep = declare_dependency(
  link_with: static_library(
    'egraph_json',
    'egraph_json.cpp',
    dependencies: [formats_dep, extract_dep, dependency('zlib'), dependency('nlohmann_json')],
  ),
  dependencies: [formats_dep, extract_dep],
)

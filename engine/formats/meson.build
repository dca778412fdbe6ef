formats_lib = static_library(
  'formats',
  'files/data_file.cpp',
  'identify.cpp',
  'files/input_file.cpp',
  'model_file.cpp',
  'naming.cpp',
  'onnx/calls.cpp',
  'onnx/reader.cpp',
  'onnx/tensor.cpp',
  'onnx/type.cpp',
  'onnx/writer.cpp',
  'files/output_files.cpp',
  'reading.cpp',
  'files/rope_writer.cpp',
  'text/attribute.cpp',
  'text/parser.cpp',
  'text/printer.cpp',
  'text/tensor.cpp',
  'text/tokens.cpp',
  'text/type.cpp',
  'onnx/wire.cpp',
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

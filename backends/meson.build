# In the order in which `untwist backends` lists them.
backend_files = custom_target(
  input: [
    'onnx.toml',
    'onnx-fewest.toml',
    'nhwc.toml',
    'tosa.toml',
    'ethos-u55.toml',
    'ethos-u85.toml',
    'cortex-m.toml',
    'cadence.toml',
    'xnnpack.toml',
    'qnn.toml',
    'litert.toml',
    'litert-gpu.toml',
  ],
  output: 'backend_files.cpp',
  command: embed + ['backend_files', '@OUTPUT@', '@INPUT@'],
)
backend_deps = [rules_dep, extract_dep]
backend_lib = static_library(
  'backend',
  backend_files,
  'cost/cost_model.cpp',
  'cost/estimate.cpp',
  'cost/legality.cpp',
  'cost/limits.cpp',
  'cost/measures.cpp',
  'cost/node_view.cpp',
  'cost/prices.cpp',
  'cost/speller.cpp',
  'spec/backend.cpp',
  'spec/backend_file.cpp',
  'spec/costs_file.cpp',
  dependencies: backend_deps,
)
backend_dep = declare_dependency(link_with: backend_lib, dependencies: backend_deps)

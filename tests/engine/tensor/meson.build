soundness_lib = static_library(
  'soundness',
  'soundness.cpp',
  dependencies: tensor_dep,
  override_options: test_options,
)
executable(
  'tensor_driver',
  'driver.cpp',
  link_with: soundness_lib,
  dependencies: [formats_dep, dependency('nlohmann_json')],
  override_options: test_options,
)
test(
  'tensor',
  executable(
    'tensor_test',
    'infer_test.cpp',
    'interpreter_test.cpp',
    'movement_test.cpp',
    'op_table_test.cpp',
    'rearranger_test.cpp',
    link_with: soundness_lib,
    dependencies: [doctest_dep, formats_dep],
    override_options: test_options,
  ),
)

test(
  'formats',
  executable(
    'formats_test',
    'onnx_test.cpp',
    'rope_test.cpp',
    'text_test.cpp',
    dependencies: [doctest_dep, formats_dep],
    override_options: test_options,
  ),
  timeout: 120,
)

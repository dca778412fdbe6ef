test(
  'backends',
  executable(
    'backends_test',
    'backend_file_test.cpp',
    'cost_model_test.cpp',
    'limits_test.cpp',
    dependencies: [optimizer_dep, doctest_dep],
    override_options: test_options,
  ),
)

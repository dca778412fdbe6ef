test(
  'backends',
  executable(
    'backends_test',
    'backend_file_test.cpp',
    'cost_model_test.cpp',
    'costs_test.cpp',
    'limits_test.cpp',
    'speller_test.cpp',
    dependencies: [test_support_dep, doctest_dep],
    override_options: test_options,
  ),
)

test(
  'rules',
  executable(
    'rules_test',
    'cases_test.cpp',
    'reorder_test.cpp',
    cpp_args: '-DUNTWIST_CASES="@0@"'.format(meson.current_source_dir() / 'cases'),
    dependencies: [test_support_dep, doctest_dep],
    override_options: test_options,
  ),
  timeout: 300,
)

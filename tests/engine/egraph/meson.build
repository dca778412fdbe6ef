test(
  'egraph',
  executable(
    'egraph_test',
    'egraph_test.cpp',
    dependencies: [doctest_dep, egraph_dep],
    override_options: test_options,
  ),
)

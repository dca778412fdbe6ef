test(
  'explainer',
  executable(
    'explainer_test',
    'explainer_test.cpp',
    dependencies: [doctest_dep, showing_dep, test_support_dep],
    override_options: test_options,
  ),
  timeout: 300,
)

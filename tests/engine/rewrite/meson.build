test(
  'rewrite',
  executable(
    'rewrite_test',
    'explain_test.cpp',
    'features_test.cpp',
    'fixture.cpp',
    'language_test.cpp',
    'matching_test.cpp',
    'runner_test.cpp',
    dependencies: [doctest_dep, rewrite_dep],
    override_options: test_options,
  ),
  timeout: 300,
)

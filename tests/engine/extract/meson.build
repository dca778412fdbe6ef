# Optimised, unlike the tests themselves: brute force is most of their time.
extract_testing = static_library(
  'extract_testing',
  'oracle.cpp',
  '../../../bench/generated/problems.cpp',
  dependencies: extract_dep,
)
test(
  'extract',
  executable(
    'extract_test',
    'orbits_test.cpp',
    'json_test.cpp',
    'network_test.cpp',
    'random_test.cpp',
    'solve_test.cpp',
    cpp_args: f'-DUNTWIST_SLOWDOWN=@slowdown@',
    link_with: extract_testing,
    dependencies: [doctest_dep, egraph_json_dep],
    override_options: test_options,
  ),
  timeout: 300,
)

tensor_problems = executable(
  'tensor_problems',
  'tensor_problems.cpp',
  link_with: extract_testing,
  dependencies: test_support_dep,
  override_options: test_options,
)
test('tensor problems', tensor_problems, args: ['1', (1000 / slowdown).to_string()], timeout: 300)

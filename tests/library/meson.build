# Sees only the headers and the archive that are installed.
test(
  'library',
  executable(
    'library_test',
    'library_test.cpp',
    dependencies: [doctest_dep, untwist_dep],
    override_options: test_options,
  ),
)

test(
  'egg',
  executable(
    'egg_test',
    'egg/lambda_test.cpp',
    'egg/math_test.cpp',
    'egg/prop_test.cpp',
    dependencies: [doctest_dep, untwist_dep],
    override_options: test_options,
  ),
  timeout: 300,
)

test(
  'optimizer',
  executable(
    'optimizer_test',
    'boundaries_test.cpp',
    'calls_test.cpp',
    'lowering_test.cpp',
    'selection_test.cpp',
    dependencies: [doctest_dep, optimizer_dep],
    override_options: test_options,
  ),
)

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

if quick_start
  test(
    'small blocks',
    executable(
      'small_blocks_test',
      'small_blocks_test.cpp',
      dependencies: [doctest_dep, quick_start_dep],
      override_options: test_options,
    ),
  )
endif

doctest_headers = declare_dependency(
  dependencies: dependency('doctest'),
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)
doctest_dep = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', dependencies: doctest_headers),
  dependencies: doctest_headers,
)
# Test code is built without optimisation, which halves the time of a clean build.
test_options = ['optimization=0']
# Under sanitizers, the long property tests run only a share of their seeds.
slowdown = get_option('sanitize') ? 8 : 1

subdir('support')
subdir('engine/egraph')
subdir('engine/rewrite')
subdir('engine/extract')
subdir('engine/tensor')
subdir('engine/formats')
subdir('rules')
subdir('backends')
subdir('library')
subdir('tools')
if get_option('sanitize')
  subdir('fuzz')
endif

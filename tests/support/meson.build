# Optimised, unlike the tests themselves: the linker would otherwise pick their slow copies of inline
# functions for the whole program.
test_support_dep = declare_dependency(
  link_with: static_library('test_support', 'checks.cpp', dependencies: optimizer_dep),
  dependencies: [optimizer_dep, random_graph_dep],
)

random_models = executable('random_models', 'random_models.cpp', dependencies: test_support_dep)
test('random models', random_models, args: ['1', (300 / slowdown).to_string()], timeout: 600)

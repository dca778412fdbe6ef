standard_rules = custom_target(
  input: ['constants.rules', 'permutes.rules', 'commute.rules', 'products.rules'],
  output: 'standard_rules.cpp',
  command: embed + ['standard_rule_files', '@OUTPUT@', '@INPUT@'],
)
rules_lib = static_library(
  'rules',
  standard_rules,
  'reorder/axis_map.cpp',
  'language/constants.cpp',
  'language/functions.cpp',
  'language/import.cpp',
  'language/moves.cpp',
  'language/planner.cpp',
  'reorder/axes.cpp',
  'reorder/bodies.cpp',
  'reorder/product.cpp',
  'reorder/signature.cpp',
  'reorder/within.cpp',
  'language/site.cpp',
  'language/tensor_egraph.cpp',
  'language/vocabulary.cpp',
  dependencies: [tensor_dep, rewrite_dep],
)
rules_dep = declare_dependency(link_with: rules_lib, dependencies: [tensor_dep, rewrite_dep])

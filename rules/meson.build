standard_rules = custom_target(
  input: ['constants.rules', 'permutes.rules', 'commute.rules', 'products.rules'],
  output: 'standard_rules.cpp',
  command: embed + ['standard_rule_files', '@OUTPUT@', '@INPUT@'],
)
standard_attributes = custom_target(
  input: 'language/standard.attributes',
  output: 'standard_attributes.cpp',
  command: embed + ['standard_attribute_files', '@OUTPUT@', '@INPUT@'],
)
rules_deps = [tensor_dep, formats_dep, rewrite_dep]
rules_lib = static_library(
  'rules',
  standard_rules,
  standard_attributes,
  'reorder/axis_map.cpp',
  'language/attribute_values.cpp',
  'language/brackets.cpp',
  'language/constants.cpp',
  'language/data_functions.cpp',
  'language/domains.cpp',
  'language/layout_functions.cpp',
  'language/notation.cpp',
  'language/rule_function.cpp',
  'language/functions.cpp',
  'language/import.cpp',
  'language/moves.cpp',
  'language/planner.cpp',
  'reorder/axes.cpp',
  'reorder/bodies.cpp',
  'reorder/product.cpp',
  'reorder/signature.cpp',
  'reorder/spatial.cpp',
  'reorder/walls.cpp',
  'reorder/within.cpp',
  'language/site.cpp',
  'language/tensor_egraph.cpp',
  'language/vocabulary.cpp',
  dependencies: rules_deps,
)
rules_dep = declare_dependency(link_with: rules_lib, dependencies: rules_deps)

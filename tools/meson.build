# The tests draw on the rule checker's random graphs too.
random_graph_dep = declare_dependency(
  link_with: static_library('random_graph', 'check/random_graph.cpp', dependencies: tensor_dep),
  dependencies: tensor_dep,
)

tool_sources = files(
  'commands/backends.cpp',
  'check/checker.cpp',
  'check/command.cpp',
  'check/coverage.cpp',
  'check/instances.cpp',
  'check/node_maker.cpp',
  'commands/command.cpp',
  'commands/compare.cpp',
  'commands/convert.cpp',
  'commands/explain.cpp',
  'commands/extract.cpp',
  'main.cpp',
  'commands/optimize.cpp',
  'commands/optimize_options.cpp',
  'sandbox/command.cpp',
  'sandbox/line.cpp',
  'sandbox/prompt.cpp',
  'sandbox/questions.cpp',
  'sandbox/session.cpp',
  'sandbox/term_reader.cpp',
  'sandbox/verbs.cpp',
  'sandbox/why_chosen.cpp',
  'sandbox/why_no_match.cpp',
  'sandbox/why_not.cpp',
  'sandbox/workbench.cpp',
)
tool_deps = [optimizer_dep, egraph_json_dep, extract_dep, random_graph_dep, dependency('CLI11')]

if get_option('sanitize') or get_option('b_sanitize') != 'none'
  tool_deps += dependency('libedit')
else
  # A run takes milliseconds. Loading shared libraries would be one or two of them, and the system's
  # malloc a tenth.
  tool_deps += declare_dependency(
    link_args: ['-static-libstdc++', '-static-libgcc'],
    dependencies: [
      cpp.find_library('jemalloc_pic', static: true),
      dependency('libedit', static: true),
    ],
  )
endif

page_files = custom_target(
  input: [
    'view/page/page.html',
    'view/page/page.css',
    'view/page/layout.js',
    'view/page/shapes.js',
    'view/page/view.js',
    'view/page/page.js',
  ],
  output: 'page_files.cpp',
  command: embed + ['page_files', '@OUTPUT@', '@INPUT@'],
)

# Explanations and drawings. A library, so that tests can link it.
showing_dep = declare_dependency(
  link_with: static_library(
    'showing',
    'view/drawing.cpp',
    'view/explainer.cpp',
    'view/labels.cpp',
    'view/pictures.cpp',
    page_files,
    dependencies: [optimizer_dep, egraph_json_dep],
  ),
  dependencies: optimizer_dep,
)
tool_deps += showing_dep

# The tests draw on the rule checker's random graphs too.
random_graph_dep = declare_dependency(
  link_with: static_library('random_graph', 'check/random_graph.cpp', dependencies: tensor_dep),
  dependencies: tensor_dep,
)

tool_sources = files(
  'commands/backends.cpp',
  'check/checker.cpp',
  'check/command.cpp',
  'check/instances.cpp',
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
  'sandbox/workbench.cpp',
)
tool_deps = [optimizer_dep, egraph_json_dep, extract_dep, random_graph_dep, dependency('CLI11')]

# A run takes milliseconds, and loading eight shared libraries would be one or two of them.
sanitized = get_option('sanitize') or get_option('b_sanitize') != 'none'
quick_start = get_option('quick_start') and not sanitized
archives = []
foreach name : quick_start ? ['edit', 'tinfo', 'bsd', 'md', 'z'] : []
  archives += cpp.find_library(name, static: true, required: false)
  quick_start = quick_start and archives[-1].found()
endforeach
if quick_start
  quick_start_dep = declare_dependency(
    link_whole: static_library(
      'quick_start',
      'fmt_code.cpp',
      'memory.cpp',
      'small_blocks.cpp',
      dependencies: base_dep,
    ),
    link_args: ['-static-libstdc++', '-static-libgcc'],
    dependencies: [archives, base_dep],
  )
  tool_deps = [quick_start_dep] + tool_deps
else
  tool_sources += files('memory.cpp')
  tool_deps += dependency('libedit')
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

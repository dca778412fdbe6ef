# The tests draw on the rule checker's random graphs too.
random_graph_dep = declare_dependency(
  link_with: static_library('random_graph', 'check/random_graph.cpp', dependencies: tensor_dep),
  dependencies: tensor_dep,
)

tool_sources = files(
  'backends.cpp',
  'check/checker.cpp',
  'check/command.cpp',
  'check/instances.cpp',
  'check/shrink.cpp',
  'check/trial.cpp',
  'command.cpp',
  'compare.cpp',
  'convert.cpp',
  'explain_command.cpp',
  'extract_command.cpp',
  'main.cpp',
  'optimize.cpp',
  'optimize_options.cpp',
  'pictures.cpp',
  'sandbox/command.cpp',
  'sandbox/line.cpp',
  'sandbox/prompt.cpp',
  'sandbox/questions.cpp',
  'sandbox/session.cpp',
  'sandbox/term_reader.cpp',
  'sandbox/verbs.cpp',
  'sandbox/workbench.cpp',
  'terms.cpp',
)
tool_deps = [backends_dep, egraph_json_dep, extract_dep, random_graph_dep, dependency('CLI11')]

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

tool_sources += custom_target(
  input: [
    'page/page.html',
    'page/page.css',
    'page/layout.js',
    'page/shapes.js',
    'page/view.js',
    'page/page.js',
  ],
  output: 'page_files.cpp',
  command: embed + ['page_files', '@OUTPUT@', '@INPUT@'],
)

# Explanations and drawings. A library, so that tests can link it.
showing_dep = declare_dependency(
  link_with: static_library(
    'showing',
    'drawing.cpp',
    'explainer.cpp',
    'labels.cpp',
    dependencies: [backends_dep, egraph_json_dep],
  ),
  dependencies: backends_dep,
)
tool_deps += showing_dep

optimizer_deps = [backend_dep, formats_dep]
optimizer_lib = static_library(
  'optimizer',
  'calls/name.cpp',
  'calls/raise.cpp',
  'emit/emit.cpp',
  'emit/graph_writer.cpp',
  'graph_optimizer.cpp',
  'lower/boundaries.cpp',
  'lower/graphs.cpp',
  'lower/lowering.cpp',
  'optimize.cpp',
  'report/census.cpp',
  'report/report.cpp',
  'select/selection.cpp',
  dependencies: optimizer_deps,
)
optimizer_dep = declare_dependency(link_with: optimizer_lib, dependencies: optimizer_deps)

extract_lib = static_library(
  'extract',
  'cheapest.cpp',
  'elimination.cpp',
  'orbits.cpp',
  'orbit_solver.cpp',
  'graph.cpp',
  'heuristics.cpp',
  'landmarks.cpp',
  'needs.cpp',
  'network.cpp',
  'problem.cpp',
  'reduce.cpp',
  'search.cpp',
  'solve.cpp',
  'steiner.cpp',
  dependencies: egraph_dep,
)
extract_dep = declare_dependency(link_with: extract_lib, dependencies: egraph_dep)

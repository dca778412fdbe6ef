executable('saturate', 'engine/saturate.cpp', dependencies: rewrite_dep)
executable('parts', 'parts.cpp', dependencies: [optimizer_dep, dependency('benchmark')])
executable('extraction', 'extraction.cpp', 'generated/problems.cpp', dependencies: optimizer_dep)

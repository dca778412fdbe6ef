subdir('optimizer')

# What `meson install` gives a program that embeds untwist, and what a parent project gets.
public_headers = custom_target(
  'public_headers',
  input: ['headers/engine.hpp', 'headers/optimize.hpp'],
  output: 'untwist',
  depfile: 'untwist.d',
  command: [
    find_program('python3'),
    files('export_headers.py'),
    meson.project_source_root(),
    '@OUTPUT@',
    '@DEPFILE@',
    '@INPUT@',
  ],
  install: true,
  install_dir: get_option('includedir'),
  install_tag: 'devel',
)

# One archive of the objects that the command is linked from; nothing is compiled again.
library_deps = [dependency('fmt'), dependency('threads')]
untwist_lib = static_library(
  'untwist',
  link_whole: [
    support_lib,
    egraph_lib,
    rewrite_lib,
    extract_lib,
    tensor_lib,
    formats_lib,
    rules_lib,
    backend_lib,
    optimizer_lib,
  ],
  install: true,
)
untwist_dep = declare_dependency(
  sources: public_headers,
  include_directories: include_directories('.'),
  link_with: untwist_lib,
  dependencies: library_deps,
)
meson.override_dependency('untwist', untwist_dep)

import('pkgconfig').generate(
  name: 'untwist',
  description: 'An e-graph engine that takes transposes out of neural-network graphs',
  libraries: ['-L${libdir}', '-luntwist', library_deps],
)
import('cmake').configure_package_config_file(
  name: 'untwist',
  input: 'untwistConfig.cmake.in',
  configuration: {'includedir': get_option('includedir')},
)

python = import('python').find_installation('python3', pure: false)

# nanobind comes from PyPI, as headers and one source file.
nanobind_root = get_option('nanobind')
if nanobind_root == ''
  found = run_command(python, '-m', 'nanobind', '--include_dir', check: false)
  if found.returncode() != 0
    error('nanobind is missing: run `@0@ -m pip install nanobind`'.format(python.full_path()))
  endif
  nanobind_root = found.stdout().strip() / '..'
endif
nanobind_dep = declare_dependency(
  compile_args: [
    '-isystem' + nanobind_root / 'include',
    '-isystem' + nanobind_root / 'ext/robin_map/include',
    '-fno-strict-aliasing',
    '-DNDEBUG',
  ],
  dependencies: python.dependency(include_type: 'system'),
)
nanobind_lib = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  dependencies: nanobind_dep,
  gnu_symbol_visibility: 'hidden',
  override_options: ['warning_level=0', 'werror=false'],
)

extension = python.extension_module(
  '_core',
  'binding/lowered_graph.cpp',
  'binding/module.cpp',
  cpp_args: '-DUNTWIST_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [showing_dep, nanobind_dep],
  link_with: nanobind_lib,
  install: true,
  install_tag: 'python-runtime',
  subdir: 'untwist',
)

# The wheel's `untwist` command hands everything but `verify` to this copy of the program.
program = executable(
  'untwist-native',
  objects: untwist.extract_all_objects(recursive: false),
  dependencies: tool_deps,
  install: true,
  install_dir: python.get_install_dir() / 'untwist',
  install_tag: 'python-runtime',
)

alias_target('python-package', extension, program)

install_subdir(
  'untwist',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'calibration/__pycache__', 'torch/__pycache__'],
)

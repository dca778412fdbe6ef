python = import('python').find_installation('python3', pure: false)

# nanobind comes from PyPI, as headers.
nanobind_root = get_option('nanobind')
if nanobind_root == ''
  found = run_command(python, '-m', 'nanobind', '--include_dir', check: false)
  if found.returncode() != 0
    error('nanobind is missing: run `@0@ -m pip install nanobind`'.format(python.full_path()))
  endif
  nanobind_root = found.stdout().strip() / '..'
endif
# In nanobind's split mode, its runtime is the package nanobind-backend. Only that mode has Python's
# stable ABI before 3.12, so that one wheel serves every version.
nanobind_dep = declare_dependency(
  compile_args: [
    '-isystem' + nanobind_root / 'include',
    '-fno-strict-aliasing',
    '-DNDEBUG',
    '-DPy_LIMITED_API=0x030B0000',
    '-DNB_BACKEND_MODULE=nanobind_backend',
  ],
  dependencies: python.dependency(include_type: 'system'),
)

# Meson's extension_module() can give this name only from version 1.3.
extension = shared_module(
  '_core.abi3',
  'binding/engine.cpp',
  'binding/lowered_graph.cpp',
  'binding/module.cpp',
  name_prefix: '',
  cpp_args: '-DUNTWIST_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [showing_dep, nanobind_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: python.get_install_dir() / 'untwist',
  install_tag: 'python-runtime',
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

project(
  'untwist',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'optimization=2', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  # GCC 12 reports overreads that are not there in Boost's small_vector.
  cpp.get_supported_arguments('-Wno-missing-field-initializers', '-Wno-stringop-overread'),
  '-DXXH_INLINE_ALL',
  '-DFMT_HEADER_ONLY',
  language: 'cpp',
)

if get_option('unity') == 'on'
  # GCC takes each source of a unity file for a header.
  add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
endif

# One build serves both the tests under sanitizers and the fuzzer (scripts/fuzz).
if get_option('sanitize')
  if cpp.get_id() != 'clang'
    error('-Dsanitize=true needs libFuzzer, which comes with Clang: set CXX=clang++-19')
  endif
  add_project_arguments(
    '-fsanitize=address,undefined,fuzzer-no-link',
    '-fno-sanitize-recover=all',
    '-gline-tables-only',
    '-D_GLIBCXX_ASSERTIONS',
    '-Wno-deprecated-declarations',  # Clang finds them in libstdc++ 12's own std::stable_sort
    language: 'cpp',
  )
  add_project_link_arguments('-fsanitize=address,undefined', language: 'cpp')
endif

# Every library that is missing is named at once, with Debian's package for it.
headers = []
packages = []
foreach package, header : {
  'libboost1.81-dev': 'boost/unordered/unordered_flat_map.hpp',
  'libcli11-dev': 'CLI/CLI.hpp',
  'libedit-dev': 'histedit.h',
  'libflatbuffers-dev': 'flatbuffers/flatbuffers.h',
  'libfmt-dev': 'fmt/core.h',
  'libjemalloc-dev': 'jemalloc/jemalloc.h',
  'libprotozero-dev': 'protozero/pbf_reader.hpp',
  'libtomlplusplus-dev': 'toml++/toml.h',
  'libxxhash-dev': 'xxhash.h',
  'nlohmann-json3-dev': 'nlohmann/json.hpp',
  'zlib1g-dev': 'zlib.h',
}
  if not cpp.has_header(header)
    headers += header
    packages += package
  endif
endforeach
if packages != []
  error(
    'missing headers: @0@. On Debian, run: apt-get install @1@'.format(
      ', '.join(headers),
      ' '.join(packages),
    ),
  )
endif

base_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [dependency('fmt'), dependency('threads')],
)

# Turns data files into a C++ table: embed + ['function_name', '@OUTPUT@', '@INPUT@'].
embed = [find_program('python3'), files('scripts/embed.py')]

subdir('engine/support')
subdir('engine/egraph')
subdir('engine/rewrite')
subdir('engine/extract')
subdir('engine/tensor')
subdir('engine/formats')
subdir('rules')
subdir('backends')
subdir('library')
subdir('tools')

untwist = executable(
  'untwist',
  tool_sources,
  dependencies: tool_deps,
  cpp_args: '-DUNTWIST_VERSION="@0@"'.format(meson.project_version()),
  install: true,
)

if get_option('python')
  subdir('python')
endif
if get_option('tests')
  subdir('tests')
endif
if get_option('benchmarks')
  subdir('bench')
endif

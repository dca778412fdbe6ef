# A project of its own. It takes an installed untwist, or else the one in subprojects/untwist.
project('untwist-examples', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=release'])

untwist = dependency('untwist', fallback: 'untwist')
foreach name : ['tensor_graph', 'own_ir', 'arithmetic', 'analysis']
  executable(name, name + '.cpp', dependencies: untwist)
endforeach

support_lib = static_library('support', 'name_map.cpp', 'source.cpp', dependencies: base_dep)
support_dep = declare_dependency(link_with: support_lib, dependencies: base_dep)

kernels_dep = declare_dependency(
  link_with: static_library('kernels', 'abi.c', dependencies: base_dep),
  dependencies: base_dep)

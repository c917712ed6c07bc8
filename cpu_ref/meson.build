cpu_ref_deps = [base_dep, dependency('liblz4'), dependency('libzstd')]
cpu_ref_dep = declare_dependency(
  link_with: static_library('cpu_ref',
    'lz4.c',
    'lz4_ref.c',
    'page.c',
    'solid.c',
    'stored.c',
    dependencies: cpu_ref_deps),
  dependencies: cpu_ref_deps)

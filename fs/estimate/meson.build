# Public headers: estimate.h
estimate_deps = [optimize_dep, trees_dep]
estimate_dep = declare_dependency(
  link_with: static_library('estimate',
    'estimate.c',
    'measure.c',
    'sample.c',
    dependencies: estimate_deps),
  dependencies: estimate_deps)

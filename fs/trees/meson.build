# Public headers: trees.h link_tally.h
trees_deps = [files_dep]
trees_dep = declare_dependency(
  link_with: static_library('trees',
    'batch_read.c',
    'host.c',
    'link_tally.c',
    'trees.c',
    'volume.c',
    'walk.c',
    dependencies: trees_deps),
  dependencies: trees_deps)

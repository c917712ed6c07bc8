# Public headers: optimize.h
optimize_deps = [job_dep, scan_dep]
optimize_dep = declare_dependency(
  link_with: static_library('optimize',
    'dedup.c',
    'globs.c',
    'linked_packs.c',
    'optimize.c',
    'recompress.c',
    'selection.c',
    'sharers.c',
    'workers.c',
    dependencies: optimize_deps),
  dependencies: optimize_deps)

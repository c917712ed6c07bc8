# Public headers: transfer.h place.h
transfer_deps = [job_dep, trees_dep]
transfer_dep = declare_dependency(
  link_with: static_library('transfer',
    'attributes.c',
    'contents.c',
    'directories.c',
    'files.c',
    'fit.c',
    'leftovers.c',
    'links.c',
    'place.c',
    'remove_source.c',
    'report.c',
    'run.c',
    'transfer.c',
    dependencies: transfer_deps),
  dependencies: transfer_deps)

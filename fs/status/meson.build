# Public headers: status.h
status_deps = [folder_dep, optimize_dep]
status_dep = declare_dependency(
  link_with: static_library('status',
    'describe.c',
    'judge.c',
    'naming.c',
    'recorder.c',
    'status.c',
    dependencies: status_deps),
  dependencies: status_deps)

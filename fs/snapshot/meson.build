# Public headers: snapshot.h
snapshot_deps = [job_dep]
snapshot_dep = declare_dependency(
  link_with: static_library('snapshot',
    'snapshot.c',
    dependencies: snapshot_deps),
  dependencies: snapshot_deps)

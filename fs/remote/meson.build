# Public headers: remote.h
remote_deps = [objects_dep, store_dep]
remote_dep = declare_dependency(
  link_with: static_library('remote',
    'cache_file.c',
    'fetchers.c',
    'reader.c',
    dependencies: remote_deps),
  dependencies: remote_deps)

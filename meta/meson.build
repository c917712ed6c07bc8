meta_deps = [base_dep, dependency('sqlite3', version: '>=3.37'), dependency('libzstd')]
meta_dep = declare_dependency(
  link_with: static_library('meta',
    'copy.c',
    'counters.c',
    'db.c',
    'dirents.c',
    'extents.c',
    'inodes.c',
    'meta.c',
    'packs.c',
    'runs.c',
    'schema.c',
    'search.c',
    'vfs.c',
    'wal_index.c',
    dependencies: meta_deps),
  dependencies: meta_deps)

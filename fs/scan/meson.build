# Public headers: scan.h
scan_deps = [volume_dep]
scan_dep = declare_dependency(
  link_with: static_library('scan',
    'bitset.c',
    'page_map.c',
    'paths.c',
    'tree_cursor.c',
    dependencies: scan_deps),
  dependencies: scan_deps)

# Public headers: folder.h
folder_deps = [store_dep, dependency('jansson'), dependency('libbsd')]
folder_dep = declare_dependency(
  link_with: static_library('folder',
    'list.c',
    'paths.c',
    'record.c',
    'seal.c',
    dependencies: folder_deps),
  dependencies: folder_deps)

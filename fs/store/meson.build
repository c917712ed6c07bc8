store_deps = [meta_dep, codec_dep]
store_dep = declare_dependency(
  link_with: static_library('store',
    'create.c',
    'fetch.c',
    'lock.c',
    'pack_files.c',
    'packs.c',
    'reserve.c',
    'solid_run.c',
    'store.c',
    'tenure.c',
    dependencies: store_deps),
  dependencies: store_deps)

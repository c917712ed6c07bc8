# Public headers: store.h fetch.h lock.h pack_files.h packs.h reserve.h solid_run.h tenure.h
# Public headers: pack_source.h solid_write.h
store_deps = [meta_dep, codec_dep]
store_dep = declare_dependency(
  link_with: static_library('store',
    'create.c',
    'fetch.c',
    'lock.c',
    'pack_commit.c',
    'pack_files.c',
    'pack_recovery.c',
    'packs.c',
    'reserve.c',
    'solid_run.c',
    'solid_write.c',
    'store.c',
    'tenure.c',
    'upgrade.c',
    dependencies: store_deps),
  dependencies: store_deps)

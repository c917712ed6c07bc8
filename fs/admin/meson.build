admin_deps = [store_dep, dependency('jansson')]
admin_dep = declare_dependency(
  link_with: static_library('admin',
    'caller.c',
    'channel.c',
    'job.c',
    'mounts.c',
    'paths.c',
    dependencies: admin_deps),
  dependencies: admin_deps)

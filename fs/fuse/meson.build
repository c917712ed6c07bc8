fuse_deps = [admin_dep, dependency('fuse3', version: '>=3.14')]
fuse_dep = declare_dependency(
  link_with: static_library('fuse',
    'daemon.c',
    'handles.c',
    'handshake.c',
    'loop.c',
    'mount_options.c',
    'mountpoint.c',
    'ops_attributes.c',
    'ops_data.c',
    'ops_listing.c',
    'ops_names.c',
    'ops_opening.c',
    'server.c',
    'unmount.c',
    dependencies: fuse_deps),
  dependencies: fuse_deps)

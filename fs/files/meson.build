# Public headers: files.h
files_deps = [volume_dep]
files_dep = declare_dependency(
  link_with: static_library('files',
    'acl.c',
    'atime.c',
    'attributes.c',
    'clone.c',
    'holds.c',
    'names.c',
    'policy.c',
    'read.c',
    'rename.c',
    'seek.c',
    'write.c',
    'xattrs.c',
    dependencies: files_deps),
  dependencies: files_deps)

# Public headers: *.h
base_deps = [dependency('threads'), dependency('libisal'), dependency('libgcrypt'),
  cc.find_library('unistring')]
base_dep = declare_dependency(
  link_with: static_library('base',
    'array.c',
    'blocking.c',
    'checks.c',
    'crc.c',
    'duration.c',
    'host.c',
    'io.c',
    'label.c',
    'log.c',
    'named.c',
    'ranges.c',
    'sha256.c',
    'sharing.c',
    'text.c',
    'thread.c',
    'tree.c',
    include_directories: '..', dependencies: base_deps),
  include_directories: '..',
  dependencies: base_deps)

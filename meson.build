project('pleatfs', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true',
                    'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64',
  '-DPLEATFS_VERSION="@0@"'.format(meson.project_version()), language: 'c')

# Each folder uses only the folders before it.
subdir('base')
subdir('cpu_ref')
subdir('ptxgen')
subdir('gpu')
subdir('meta')
subdir('fs')

pleatfs = executable('pleatfs', cli_sources, dependencies: cli_deps,
  build_rpath: webgpu_rpath, install: true)

subdir('packaging')

if get_option('tests')
  subdir('tests')
endif

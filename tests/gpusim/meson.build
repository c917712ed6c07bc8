# A stand-in for NVIDIA's driver, for tests only. It is optimised and left
# uninstrumented in every build, because whole files pass through it.
gpusim_lib = shared_library('cuda',
  'alu.c', 'banks.c', 'collective.c', 'decode.c', 'driver.c', 'grid.c',
  'launch.c', 'lex.c', 'memory.c', 'parse.c', 'race.c', 'settings.c',
  'stream.c', 'transfer.c', 'warp.c',
  soversion: '1',
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=3'],
  c_args: '-fno-sanitize=all',
  include_directories: '../..',
  dependencies: dependency('threads'))
gpusim_dep = declare_dependency(link_with: gpusim_lib, include_directories: '../..')

gpusim_rig = static_library('gpusim_rig', 'rig.c', dependencies: [gpusim_dep, cmocka_dep])
foreach name : ['driver', 'instructions', 'planted']
  test('gpusim_' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: gpusim_rig, dependencies: [gpusim_dep, cmocka_dep]))
endforeach

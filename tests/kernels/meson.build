# These load libcuda.so.1 at run time, so the same programs test a real GPU.
kernel_test_deps = [cmocka_dep, cpu_ref_dep, gpu_dep]
kernel_test_lib = static_library('kernel_test', 'batch.c', 'samples.c', sample_pages,
  dependencies: kernel_test_deps)

foreach name : [
  'lz4_encode',
  'rze_numeric',
  'rze_numeric_cost',
]
  test('kernel_' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: kernel_test_lib, dependencies: [kernel_test_deps, ptxgen_dep]),
    env: {'LD_LIBRARY_PATH': meson.project_build_root() / 'tests/gpusim'},
    depends: gpusim_lib, timeout: 300)
endforeach

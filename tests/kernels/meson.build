# These load libcuda.so.1 at run time, so the same programs test a real GPU.
kernel_test_deps = [cmocka_dep, cpu_ref_dep, gpu_dep]
kernel_test_lib = static_library('kernel_test', 'batch.c', 'runs.c', 'samples.c',
  sample_pages, dependencies: kernel_test_deps)
kernel_test_cuda = static_library('kernel_test_cuda', 'device_cuda.c',
  dependencies: kernel_test_deps)

foreach name : [
  'checker',
  'emitter',
  'lz4_cost',
  'lz4_decode',
  'lz4_encode',
  'rze_numeric',
  'rze_numeric_cost',
  'zstd_cost',
  'zstd_encode',
  'zstd_frame',
  'zstd_ratio',
]
  test('kernel_' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: [kernel_test_lib, kernel_test_cuda],
      dependencies: [kernel_test_deps, ptxgen_dep]),
    env: {'LD_LIBRARY_PATH': meson.project_build_root() / 'tests/gpusim'},
    depends: gpusim_lib, timeout: 300)
endforeach

# The same programs again, on the WGSL form of the kernels.
kernel_test_webgpu = static_library('kernel_test_webgpu', 'device_webgpu.c',
  dependencies: kernel_test_deps)
foreach name : [
  'emitter',
  'lz4_decode',
  'lz4_encode',
  'rze_numeric',
  'zstd_encode',
  'zstd_frame',
]
  test('webgpu_' + name,
    executable('test_webgpu_' + name, 'test_' + name + '.c',
      link_with: [kernel_test_lib, kernel_test_webgpu],
      dependencies: [kernel_test_deps, ptxgen_dep], build_rpath: webgpu_rpath),
    timeout: 300)
endforeach

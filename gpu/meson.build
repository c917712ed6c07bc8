gpu_deps = [base_dep, kernels_dep, dependency('dl')]
gpu_dep = declare_dependency(
  link_with: static_library('gpu',
    'backend.c',
    'choose.c',
    'cuda.c',
    'cuda_api.c',
    'helper.c',
    'link.c',
    'pipeline.c',
    dependencies: gpu_deps),
  dependencies: gpu_deps)

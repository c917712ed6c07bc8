# Public headers: choose.h helper.h info.h link.h pipeline.h protocol.h
# wgpu-native is the system's, or the one that scripts/setup-webgpu fetched.
# Binaries in the build tree find the second through their build_rpath.
webgpu_prefix = meson.project_source_root() / 'build/webgpu'
webgpu_args = []
webgpu_rpath = ''
if get_option('webgpu').allowed() and import('fs').exists(webgpu_prefix / 'lib/libwgpu_native.so')
  webgpu_args = ['-isystem', webgpu_prefix / 'include']
  webgpu_rpath = webgpu_prefix / 'lib'
endif
have_webgpu = cc.has_header('wgpu.h', args: webgpu_args, required: get_option('webgpu'))
webgpu_sources = have_webgpu ? ['webgpu.c', 'webgpu_api.c'] : ['webgpu_absent.c']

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
    webgpu_sources,
    c_args: webgpu_args,
    dependencies: gpu_deps),
  dependencies: gpu_deps)

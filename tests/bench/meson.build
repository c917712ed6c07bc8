executable('page_codecs', 'page_codecs.c', dependencies: cpu_ref_dep)

# nvCOMP's headers need the CUDA toolkit's.
if get_option('nvcomp') != ''
  nvcomp_prefix = get_option('nvcomp')
  cuda_headers = dependency('cuda', include_type: 'system').partial_dependency(compile_args: true)
  executable('nvcomp_lz4', 'nvcomp_lz4.c',
    c_args: '-isystem' + nvcomp_prefix / 'include',
    dependencies: [bench_dep, cuda_headers, cc.find_library('nvcomp', dirs: nvcomp_prefix / 'lib')])
endif

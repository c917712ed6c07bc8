executable('page_codecs', 'page_codecs.c', dependencies: cpu_ref_dep)

# nvCOMP's headers need the CUDA toolkit's.
if get_option('nvcomp') != ''
  nvcomp_prefix = get_option('nvcomp')
  cuda_bin = import('fs').parent(find_program('ptxas').full_path())
  executable('nvcomp_lz4', 'nvcomp_lz4.c',
    c_args: ['-isystem' + nvcomp_prefix / 'include', '-isystem' + cuda_bin / '../include'],
    dependencies: [codec_dep, cc.find_library('nvcomp', dirs: nvcomp_prefix / 'lib')])
endif

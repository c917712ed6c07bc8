executable('page_codecs', 'page_codecs.c', dependencies: cpu_ref_dep)

foreach name : ['lock_times', 'slow_disk']
  shared_module(name, name + '.c', name_prefix: '', include_directories: '../..',
    dependencies: cc.find_library('dl'), override_options: ['b_sanitize=none'])
endforeach

card_lib = static_library('card', 'card.c', 'zstd_trial.c', dependencies: bench_dep)
executable('zstd_kernels', 'zstd_kernels.c', link_with: card_lib, dependencies: bench_dep)

# nvCOMP's headers need the CUDA toolkit's.
if get_option('nvcomp') != ''
  nvcomp_prefix = get_option('nvcomp')
  cuda_headers = dependency('cuda', include_type: 'system').partial_dependency(compile_args: true)
  foreach name : ['nvcomp_lz4', 'nvcomp_zstd']
    executable(name, name + '.c', link_with: card_lib,
      c_args: '-isystem' + nvcomp_prefix / 'include',
      dependencies: [bench_dep, cuda_headers, cc.find_library('nvcomp', dirs: nvcomp_prefix / 'lib')])
  endforeach
endif

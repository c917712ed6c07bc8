sample_pages = files('sample_pages.c')
foreach name : ['codec_paths', 'filter', 'page']
  test(name, executable('test_' + name, 'test_' + name + '.c', sample_pages,
    dependencies: [cmocka_dep, cpu_ref_dep]))
endforeach

test('webgpu_absent', executable('test_webgpu_absent', 'test_webgpu_absent.c',
  '../../gpu/webgpu_absent.c', dependencies: [cmocka_dep, base_dep]))
if have_webgpu
  test('webgpu_host', executable('test_webgpu_host', 'test_webgpu_host.c',
    c_args: webgpu_args, dependencies: [cmocka_dep, gpu_dep],
    build_rpath: webgpu_rpath))
endif

meta_rig = files('meta_rig.c')
foreach name : ['meta', 'rows', 'store', 'wal']
  test(name, executable('test_' + name, 'test_' + name + '.c', meta_rig,
    dependencies: [cmocka_dep, store_dep]), timeout: 120)
endforeach

test('jobs', executable('test_jobs', 'test_jobs.c', meta_rig,
  dependencies: [cmocka_dep, optimize_dep, stats_dep]), timeout: 120)

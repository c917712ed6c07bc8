sample_pages = files('sample_pages.c')
foreach name : ['codec_paths', 'filter', 'page']
  test(name, executable('test_' + name, 'test_' + name + '.c', sample_pages,
    dependencies: [cmocka_dep, cpu_ref_dep]))
endforeach

meta_rig = files('meta_rig.c')
foreach name : ['meta', 'rows', 'wal']
  test(name, executable('test_' + name, 'test_' + name + '.c', meta_rig,
    dependencies: [cmocka_dep, store_dep]), timeout: 120)
endforeach

test('jobs', executable('test_jobs', 'test_jobs.c', meta_rig,
  dependencies: [cmocka_dep, optimize_dep, stats_dep]), timeout: 120)

test('encodings', executable('test_encodings', 'test_encodings.c',
  link_args: '-Wl,--wrap=encodings', dependencies: [cmocka_dep, codec_dep]))

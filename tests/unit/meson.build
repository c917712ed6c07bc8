sample_pages = files('sample_pages.c')
foreach name : ['codec_paths', 'page']
  test(name, executable('test_' + name, 'test_' + name + '.c', sample_pages,
    dependencies: [cmocka_dep, cpu_ref_dep]))
endforeach

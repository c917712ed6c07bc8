foreach name : ['fetch', 'packs']
  test(name, executable('test_' + name, 'test_' + name + '.c', 'scratch.c', sample_pages,
    dependencies: [cmocka_dep, store_dep]))
endforeach

foreach name : ['fetch', 'packs']
  test(name, executable('test_' + name, 'test_' + name + '.c', 'scratch.c', sample_pages,
    dependencies: [cmocka_dep, store_dep]))
endforeach

test('store', executable('test_store', 'test_store.c', meta_rig,
  dependencies: [cmocka_dep, store_dep]), timeout: 120)

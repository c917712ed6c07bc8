gpu_fixture = static_library('gpu_fixture', 'fixture.c', sample_pages,
  dependencies: [cmocka_dep, codec_dep])

foreach name, extra : {
  'cuda': {},
  'engine': {'sources': ['actor.c'], 'wraps': ['-Wl,--wrap=page_encode']},
  'routing': {},
  'runs': {'sources': ['actor.c'], 'wraps': ['-Wl,--wrap=solid_encode_best']},
}
  test('gpu_' + name,
    executable('test_' + name, 'test_' + name + '.c', extra.get('sources', []),
      link_with: gpu_fixture,
      link_args: ['-Wl,--wrap=log_line', extra.get('wraps', [])],
      dependencies: [cmocka_dep, codec_dep]),
    env: {'LD_LIBRARY_PATH': meson.project_build_root() / 'tests/gpusim'},
    depends: gpusim_lib, timeout: 120)
endforeach

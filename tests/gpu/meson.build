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

test('webgpu_absent', executable('test_webgpu_absent', 'test_webgpu_absent.c',
  '../../gpu/webgpu_absent.c', dependencies: [cmocka_dep, base_dep]))
if have_webgpu
  test('webgpu_host', executable('test_webgpu_host', 'test_webgpu_host.c',
    c_args: webgpu_args, dependencies: [cmocka_dep, gpu_dep],
    build_rpath: webgpu_rpath))
endif

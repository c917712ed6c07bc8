test('sigv4', executable('test_sigv4', 'test_sigv4.c', dependencies: [cmocka_dep, objects_dep]))
executable('objects-tool', 'tool.c', dependencies: objects_dep)

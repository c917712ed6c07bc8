cmocka_dep = dependency('cmocka')

subdir('gpusim')
subdir('unit')
subdir('store')
subdir('crash')
subdir('bench')
subdir('kernels')
subdir('gpu')

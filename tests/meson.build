cmocka_dep = dependency('cmocka')

subdir('gpusim')
subdir('unit')
subdir('bench')
subdir('kernels')
subdir('gpu')

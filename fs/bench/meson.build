# Public headers: bench.h
bench_deps = [codec_dep]
bench_dep = declare_dependency(
  link_with: static_library('bench',
    'data.c',
    'host.c',
    'kernel.c',
    'runs.c',
    dependencies: bench_deps),
  dependencies: bench_deps)

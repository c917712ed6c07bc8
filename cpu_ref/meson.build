# Public headers: encodings.h page.h solid.h
# Also for ptxgen: lz4_ref.h numeric.h rze.h
# Also for fs/codec: lz4_ref.h
cpu_ref_deps = [base_dep, dependency('liblz4'), dependency('libzstd')]
cpu_ref_sources = files(
  'avx2.c',
  'avx2_columns.c',
  'avx2_planes.c',
  'choose.c',
  'choose_solid.c',
  'columns.c',
  'encodings.c',
  'filter.c',
  'filter_guess.c',
  'filter_ref.c',
  'filtered.c',
  'heuristics.c',
  'lz4.c',
  'lz4_ref.c',
  'numeric.c',
  'numeric_ref.c',
  'page.c',
  'rze.c',
  'rze_ref.c',
  'solid.c',
  'stored.c',
  'vector_portable.c',
)
cpu_ref_dep = declare_dependency(
  # The inner loops keep small arrays in registers only when fully unrolled.
  link_with: static_library('cpu_ref', cpu_ref_sources,
    dependencies: cpu_ref_deps, override_options: ['optimization=3']),
  dependencies: cpu_ref_deps)

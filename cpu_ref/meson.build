# Public headers: encodings.h page.h solid.h zstd_level.h
# Also for ptxgen: filter.h lz4_ref.h numeric.h rze.h zstd_format.h zstd_frame.h zstd_parse.h zstd_search.h
# Also for fs/codec: lz4_ref.h filtered.h zstd_frame.h zstd_level.h
cpu_ref_deps = [base_dep, dependency('liblz4'), dependency('libzstd')]
# The generator of the kernels needs this one too.
zstd_format_source = files('zstd_format.c')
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
  'zstd_frame.c',
  'zstd_fse.c',
  'zstd_literals.c',
  'zstd_parse.c',
  'zstd_sequences.c',
) + zstd_format_source
cpu_ref_dep = declare_dependency(
  # The inner loops keep small arrays in registers only when fully unrolled.
  link_with: static_library('cpu_ref', cpu_ref_sources,
    dependencies: cpu_ref_deps, override_options: ['optimization=3']),
  dependencies: cpu_ref_deps)

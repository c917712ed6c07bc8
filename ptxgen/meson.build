# Public headers: abi.h
# The generator runs during the build, and only its output ships.
ir_sources = files(
  'check.c',
  'ir.c',
  'ptx.c',
  'wgsl.c',
)
kernel_sources = files(
  'kernels/bits.c',
  'kernels/crc.c',
  'kernels/lz4_compress.c',
  'kernels/lz4_decompress.c',
  'kernels/number.c',
  'kernels/numeric_compress.c',
  'kernels/numeric_decompress.c',
  'kernels/pack.c',
  'kernels/page.c',
  'kernels/planes.c',
  'kernels/run.c',
  'kernels/rze_bitmap.c',
  'kernels/rze_compress.c',
  'kernels/rze_decompress.c',
  'kernels/segment.c',
  'kernels/strip.c',
  'kernels/warp.c',
  'kernels/zstd_block.c',
  'kernels/zstd_filter.c',
  'kernels/zstd_frame.c',
  'kernels/zstd_fse.c',
  'kernels/zstd_gather.c',
  'kernels/zstd_huffman.c',
  'kernels/zstd_link.c',
  'kernels/zstd_literals.c',
  'kernels/zstd_match.c',
  'kernels/zstd_sequences.c',
)
ptxgen_dep = declare_dependency(
  link_with: static_library('ptxgen', ir_sources, kernel_sources,
    zstd_format_source,
    include_directories: '..'),
  include_directories: '..')
ptxgen = executable('ptxgen', 'main.c', dependencies: ptxgen_dep)

ptx_module = custom_target(output: ['kernels.ptx', 'kernels_ptx.c'],
  command: [ptxgen, 'ptx', '@OUTPUT@'])
wgsl_module = custom_target(output: ['kernels.wgsl', 'kernels_wgsl.c'],
  command: [ptxgen, 'wgsl', '@OUTPUT@'])

kernels_dep = declare_dependency(
  link_with: static_library('kernels', 'abi.c', ptx_module[1], wgsl_module[1],
    dependencies: base_dep),
  dependencies: base_dep)

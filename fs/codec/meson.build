codec_deps = [base_dep, cpu_ref_dep]
codec_dep = declare_dependency(
  link_with: static_library('codec',
    'accel.c',
    'codec.c',
    dependencies: codec_deps),
  dependencies: codec_deps)

# Public headers: codec.h survey.h
# Also for fs/bench: batch.h tuning.h
codec_deps = [base_dep, cpu_ref_dep, gpu_dep]
codec_dep = declare_dependency(
  link_with: static_library('codec',
    'accel.c',
    'batch.c',
    'batch_runs.c',
    'codec.c',
    'device.c',
    'routing.c',
    'selftest.c',
    'survey.c',
    dependencies: codec_deps),
  dependencies: codec_deps)

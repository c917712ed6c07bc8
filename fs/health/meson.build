# Public headers: record.h health_log.h
health_deps = [base_dep]
health_dep = declare_dependency(
  link_with: static_library('health',
    'health_log.c',
    'record.c',
    'record_file.c',
    dependencies: health_deps),
  dependencies: health_deps)

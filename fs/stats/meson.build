# Public headers: stats.h
stats_deps = [job_dep, scan_dep]
stats_dep = declare_dependency(
  link_with: static_library('stats',
    'listing.c',
    'stats.c',
    'usage.c',
    dependencies: stats_deps),
  dependencies: stats_deps)

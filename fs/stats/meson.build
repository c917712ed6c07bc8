# Public headers: stats.h
stats_deps = [optimize_dep]
stats_dep = declare_dependency(
  link_with: static_library('stats',
    'largest.c',
    'listing.c',
    'owners.c',
    'stats.c',
    'usage.c',
    dependencies: stats_deps),
  dependencies: stats_deps)

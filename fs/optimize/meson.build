# Public headers: optimize.h
optimize_deps = [job_dep, scan_dep]
optimize_dep = declare_dependency(
  link_with: static_library('optimize',
    'background.c',
    'backlog.c',
    'dedup.c',
    'duplicates.c',
    'frames.c',
    'globs.c',
    'idle_worker.c',
    'linked_packs.c',
    'optimize.c',
    'pace.c',
    'recompress.c',
    'round.c',
    'run_survey.c',
    'selection.c',
    'sharers.c',
    'workers.c',
    dependencies: optimize_deps),
  dependencies: optimize_deps)

executable('pleatfs-faulty', 'eager.c', 'faults.c', 'sectors.c',
  objects: pleatfs.extract_all_objects(recursive: false),
  link_args: ['-Wl,--wrap=fdatasync,--wrap=posix_fallocate64,--wrap=pwrite64',
    '-Wl,--wrap=ftruncate64,--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=pthread_create',
    '-Wl,--wrap=backlog_add,--wrap=meta_inode_get,--wrap=pace_step,--wrap=sched_setscheduler,--wrap=run_survey_make'],
  dependencies: cli_deps)

shared_module('hollow', 'hollow.c', name_prefix: '', override_options: ['b_sanitize=none'])

executable('kill-at', 'kill_at.c', dependencies: base_dep)

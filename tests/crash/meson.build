executable('pleatfs-faulty', 'faults.c', objects: pleatfs.extract_all_objects(recursive: false),
  link_args: ['-Wl,--wrap=fdatasync,--wrap=posix_fallocate64,--wrap=pwrite64'],
  dependencies: cli_deps)

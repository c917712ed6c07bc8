# Public headers: job.h channel.h
job_deps = [files_dep, dependency('jansson'), dependency('libbsd')]
job_dep = declare_dependency(
  link_with: static_library('job',
    'caller.c',
    'channel.c',
    'job.c',
    dependencies: job_deps),
  dependencies: job_deps)

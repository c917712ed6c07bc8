# Public headers: policy.h
policy_deps = [job_dep, files_dep, scan_dep]
policy_dep = declare_dependency(
  link_with: static_library('policy',
    'policy.c',
    dependencies: policy_deps),
  dependencies: policy_deps)

# Public headers: verify.h
# Also for fs/backup: checks.h findings.h
verify_deps = [job_dep, scan_dep]
verify_dep = declare_dependency(
  link_with: static_library('verify',
    'check_metadata.c',
    'check_packs.c',
    'check_pages.c',
    'check_tables.c',
    'damaged_files.c',
    'findings.c',
    'mounted.c',
    'record.c',
    'repair.c',
    'repair_files.c',
    'repair_rebuild.c',
    'repair_source.c',
    'repair_tree.c',
    'verify.c',
    dependencies: verify_deps),
  dependencies: verify_deps)

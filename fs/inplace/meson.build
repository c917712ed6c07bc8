# Public headers: inplace.h
unit = import('fs').read('../../packaging/pleatfs@.service.in')
unit = unit.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'unit_template.h', configuration: {'UNIT_TEMPLATE': '"' + unit + '"'})

inplace_deps = [estimate_dep, folder_dep, fuse_dep, transfer_dep]
inplace_dep = declare_dependency(
  link_with: static_library('inplace',
    'access.c',
    'aside.c',
    'automount.c',
    'binds.c',
    'callers.c',
    'compress.c',
    'fstab.c',
    'inspect.c',
    'mounting.c',
    'uncompress.c',
    'unit.c',
    'users.c',
    'work.c',
    dependencies: inplace_deps),
  dependencies: inplace_deps)

cli_sources = files(
  'accel_options.c',
  'cli.c',
  'cmd_bench.c',
  'cmd_devices.c',
  'cmd_fsck.c',
  'cmd_init.c',
  'cmd_mount.c',
  'cmd_unmount.c',
  'cmd_verify.c',
  'main.c',
  'progress.c',
  'remote.c',
  'target.c',
  'verify_run.c',
)
cli_deps = [
  admin_dep,
  base_dep,
  codec_dep,
  fuse_dep,
  dependency('jansson'),
]

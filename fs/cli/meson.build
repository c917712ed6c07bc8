cli_sources = files(
  'accel_options.c',
  'cli.c',
  'cmd_bench.c',
  'cmd_devices.c',
  'main.c',
)
cli_deps = [
  base_dep,
  codec_dep,
  dependency('jansson'),
]

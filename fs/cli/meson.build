cli_sources = files(
  'cli.c',
  'main.c',
)
cli_deps = [
  base_dep,
  dependency('jansson'),
]

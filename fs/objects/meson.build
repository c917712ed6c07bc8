# Public headers: objects.h
objects_deps = [
  base_dep,
  dependency('dl'),
  dependency('expat'),
  dependency('libeconf'),
  dependency('libcurl').partial_dependency(compile_args: true, includes: true),
]
objects_dep = declare_dependency(
  link_with: static_library('objects',
    'curl_api.c',
    'directory.c',
    'objects.c',
    's3.c',
    's3_http.c',
    's3_list.c',
    's3_retry.c',
    's3_settings.c',
    'sigv4.c',
    'xml.c',
    dependencies: objects_deps),
  dependencies: objects_deps)

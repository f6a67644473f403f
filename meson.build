project(
  'libdca',
  'c',
  version: '1.0.0',
  license: 'BSD-2-Clause',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

public_inc = include_directories('include')
threads = dependency('threads')
ibverbs = dependency('libibverbs', required: get_option('verbs'))

subdir('src')

project(
  'libdca',
  'c',
  version: '1.2.0',
  license: 'BSD-2-Clause',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

public_inc = include_directories('include')
threads = dependency('threads')
ibverbs = dependency('libibverbs', required: get_option('verbs'))

# A parent project gets the library alone, unless it asks for more.
as_subproject = meson.is_subproject()
has_tools = get_option('tools').disable_auto_if(as_subproject).allowed()

subdir('src')
if has_tools
  subdir('tools')
endif
doxygen = find_program(
  'doxygen',
  required: get_option('docs').disable_auto_if(as_subproject),
)
if doxygen.found()
  subdir('docs/api')
endif
if get_option('docs').disable_auto_if(as_subproject).allowed()
  # As in the source tree, so that the manual's links hold.
  doc_dir = get_option('datadir') / 'doc' / 'lib' + lib_name
  install_data('README.md', 'CHANGELOG.md', install_dir: doc_dir)
  install_subdir('docs', install_dir: doc_dir, exclude_directories: 'api')
  install_subdir('examples', install_dir: doc_dir)
endif
check = dependency(
  'check',
  required: get_option('tests').disable_auto_if(as_subproject),
)
if check.found() or get_option('examples').disable_auto_if(as_subproject).allowed()
  subdir('examples')
endif
if ibverbs.found() and (check.found() or get_option('bench').enabled())
  subdir('bench/messages')
endif
if check.found()
  subdir('tests')
elif get_option('conformance')
  subdir('tests/hns/model')
  subdir('tests/hns/driver')
  subdir('tests/proof')
endif
if get_option('bench').enabled()
  subdir('bench')
endif

lib_sources = []
lib_deps = [threads]
lib_args = ['-DDCA_VERSION_STRING="@0@"'.format(meson.project_version())]
# Packing a few fields into a vector register costs more than storing each, and a
# copied message would take a jump through the PLT.
lib_args += cc.get_supported_arguments('-fno-tree-slp-vectorize', '-fno-plt')
headers = [
  'api.h',
  'backend.h',
  'dca.h',
  'event.h',
  'lease.h',
  'pool.h',
  'qp.h',
  'send.h',
  'service.h',
  'stats.h',
  'version.h',
]

checks = get_option('checks')
if checks.enabled() or (checks.auto() and get_option('buildtype') == 'debug')
  lib_args += '-DDCA_CHECKS'
endif

# Each adds to lib_sources, lib_deps and headers.
subdir('core')
subdir('backends/mock')
subdir('backends/verbs')
subdir('backends/hns')
subdir('verbs')

version_script = meson.current_source_dir() / 'libdca.map'

# Without libibverbs, the script names functions that are not built.
version_args = ['-Wl,--version-script=' + version_script]
# The verbs layer calls the core for each message, and needs no PLT for that.
version_args += '-Wl,-Bsymbolic-functions'
version_args += cc.get_supported_link_arguments(
  ibverbs.found() ? '-Wl,--no-undefined-version' : '-Wl,--undefined-version',
)

lib_name = get_option('library_name')
libdca = both_libraries(
  lib_name,
  lib_sources,
  c_args: lib_args,
  dependencies: lib_deps,
  include_directories: public_inc,
  gnu_symbol_visibility: 'hidden',
  link_args: version_args,
  link_depends: version_script,
  version: meson.project_version(),
  soversion: '1',
  install: true,
)

libdca_dep = declare_dependency(
  link_with: libdca.get_shared_lib(),
  include_directories: public_inc,
)
libdca_static_dep = declare_dependency(
  link_with: libdca.get_static_lib(),
  dependencies: lib_deps,
  include_directories: public_inc,
)

# The first override also answers a parent project that asks for neither kind.
prefer_static = get_option('default_library') == 'static'
foreach static : [prefer_static, not prefer_static]
  meson.override_dependency(
    'lib' + lib_name,
    static ? libdca_static_dep : libdca_dep,
    static: static,
  )
endforeach

pkg_config_values = {
  'name': lib_name,
  'version': meson.project_version(),
  'prefix': get_option('prefix'),
  'libdir': '${prefix}' / get_option('libdir'),
  'includedir': '${prefix}' / get_option('includedir'),
  'requires_private': ibverbs.found() ? 'libibverbs' : '',
}
configure_file(
  input: '../libdca.pc.in',
  output: 'lib@0@.pc'.format(lib_name),
  configuration: pkg_config_values,
  install_dir: get_option('libdir') / 'pkgconfig',
)

foreach header : headers
  install_headers('../include/libdca' / header, subdir: 'libdca')
endforeach

# Only tools and tests use the hns driver.
if not as_subproject or has_tools or get_option('tests').enabled() or get_option('conformance')
  subdir('run/hns')
endif
# What stands in for libibverbs knows the calls of rdma-core 36 on.
can_stand_in = ibverbs.found() and ibverbs.version().version_compare('>=1.14')
has_mock_nic = can_stand_in and (not as_subproject or has_tools or get_option('tests').enabled())
if has_mock_nic
  subdir('run/base')
  subdir('run/mock')
endif
# libdca-ibverbs.so goes with dca-run.
has_dca_run = has_tools and can_stand_in
if has_dca_run
  subdir('run')
endif

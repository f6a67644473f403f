mock_version_script = meson.current_source_dir() / 'libdca-mock-verbs.map'

libdca_mock_verbs = shared_library(
  'dca-mock-verbs',
  'address.c',
  'completions.c',
  'control.c',
  'cq.c',
  'device.c',
  'endings.c',
  'keys.c',
  'nic.c',
  'numbers.c',
  'object.c',
  'poll.c',
  'post.c',
  'progress.c',
  'providers.c',
  'qp.c',
  'qp_state.c',
  'queries.c',
  'records.c',
  'refusals.c',
  'regions.c',
  'requester.c',
  'responder.c',
  'schedule.c',
  'settings.c',
  'srq.c',
  'windows.c',
  'wr_calls.c',
  c_args: '-DDCA_VERSION_STRING="@0@"'.format(meson.project_version()),
  objects: interposing_objects,
  include_directories: public_inc,
  dependencies: [dl, threads, ibverbs.partial_dependency(compile_args: true)],
  gnu_symbol_visibility: 'hidden',
  link_args: [
    '-Wl,--version-script=' + mock_version_script,
    # A context that is never closed keeps its thread, so dlclose() must not unmap this.
    '-Wl,-z,nodelete',
  ],
  link_depends: mock_version_script,
  version: meson.project_version(),
  soversion: '1',
  install: true,
)

# It must come before libibverbs, and so before whatever else links that.
mock_verbs_dep = declare_dependency(
  link_with: libdca_mock_verbs,
  include_directories: public_inc,
  dependencies: ibverbs,
)
meson.override_dependency('libdca-mock-verbs', mock_verbs_dep)

install_headers('../../../include/libdca/mock_nic.h', subdir: 'libdca')
headers += 'mock_nic.h'
configure_file(
  input: 'libdca-mock-verbs.pc.in',
  output: 'libdca-mock-verbs.pc',
  configuration: pkg_config_values,
  install_dir: get_option('libdir') / 'pkgconfig',
)

device_probes = files(
  'dca-info/devices.c',
  'dca-info/hns.c',
  'dca-info/loopback.c',
  'dca-info/transport.c',
  '../src/verbs/recv/self_connect.c',
)
# The JSON writer is the core's, which the library does not export.
executable(
  'dca-info',
  'dca-info/main.c',
  'dca-info/memory.c',
  'dca-info/probe.c',
  'dca-info/report.c',
  ibverbs.found() ? [device_probes, rc_kernel_source] : 'dca-info/no_devices.c',
  '../src/core/base/writer.c',
  include_directories: include_directories('../src'),
  link_with: ibverbs.found() ? rc_driver : [],
  dependencies: [libdca_dep, ibverbs],
  install: true,
)
install_man('dca-info/dca-info.1')

if has_dca_run
  up_from_bindir = '$ORIGIN'
  foreach folder : get_option('bindir').split('/')
    up_from_bindir = up_from_bindir / '..'
  endforeach
  dca_run = executable(
    'dca-run',
    'dca-run/main.c',
    shim_settings_source,
    c_args: '-DDCA_VERSION_STRING="@0@"'.format(meson.project_version()),
    include_directories: [public_inc, include_directories('../src')],
    dependencies: [dl, ibverbs_header],
    link_with: [libdca_ibverbs, libdca_mock_verbs],
    install_rpath: up_from_bindir / get_option('libdir'),
    install: true,
  )
  install_man('dca-run/dca-run.1')
endif

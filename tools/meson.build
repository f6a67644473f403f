device_probes = files(
  'dca-info/devices.c',
  'dca-info/loopback.c',
  'dca-info/transport.c',
)
# The JSON writer is the core's, which the library does not export.
executable(
  'dca-info',
  'dca-info/main.c',
  'dca-info/memory.c',
  'dca-info/probe.c',
  'dca-info/report.c',
  ibverbs.found() ? device_probes : 'dca-info/no_devices.c',
  '../src/core/base/writer.c',
  include_directories: include_directories('../src'),
  dependencies: [libdca_dep, ibverbs],
  install: true,
)
install_man('dca-info/dca-info.1')

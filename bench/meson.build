ucs = dependency('ucx-ucs', include_type: 'system')
dpdk = dependency('libdpdk', include_type: 'system')

# On its own, so that DPDK's -march reaches no other contender.
dpdk_peer = static_library(
  'dpdk_peer',
  'dpdk.c',
  dependencies: dpdk,
  override_options: 'c_std=gnu11',
)

executable(
  'dca-bench',
  'chart.c',
  'holders.c',
  'load.c',
  'main.c',
  'memory.c',
  'ours.c',
  'placing.c',
  'plain.c',
  'race.c',
  'report.c',
  'speed.c',
  'threads.c',
  'ucx.c',
  'upkeep.c',
  link_with: dpdk_peer,
  # libc comes before mimalloc, which would otherwise replace malloc.
  dependencies: [
    libdca_dep,
    ucs,
    threads,
    cc.find_library('m'),
    cc.find_library('dl', required: false),
    declare_dependency(link_args: ['-lc', '-lmimalloc']),
  ],
  override_options: 'c_std=gnu11',
)

executable(
  'dca-bench-instructions',
  'instructions.c',
  'load.c',
  'ours.c',
  'placing.c',
  dependencies: [libdca_dep, cc.find_library('m')],
)

subdir('guest')

if not ibverbs.found()
  subdir_done()
endif

verbs_test_deps = [libdca_static_dep, runner_dep]
verbs_helpers = static_library(
  'verbs-helpers',
  'helpers.c',
  dependencies: [libdca_static_dep, check],
)
listing_dep = declare_dependency(
  sources: files('listing.c'),
  link_args: ['-Wl,--wrap=dca__list_srq_qps', '-Wl,--wrap=ibv_create_qp', '-Wl,--wrap=ibv_destroy_qp'],
)
verbs_rig = static_library(
  'verbs-rig',
  'allocations.c',
  'binding.c',
  'device.c',
  'exposing.c',
  'fixture.c',
  'stepping.c',
  'wrapped.c',
  dependencies: [libdca_static_dep, runner_header_dep],
)
foreach name : has_mock_nic ? [
  'backend',
  'closing',
  'lock',
  'map',
  'expose',
  'expose_faults',
  'own_memory',
  'post_completions',
  'post_faults',
  'post_model',
  'post_no_pool',
  'post_requests',
  'post_steady',
  'post_threads',
  'post_waiting',
  'private',
  'reserves',
  'several_pds',
  'sharing',
  'srq',
  'srq_churn',
  'srq_lost',
  'unknowns',
  'window_churn',
  'window_faults',
  'windows',
] : []
  test(
    'verbs-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: [verbs_rig, verbs_helpers],
      link_args: ['-Wl,--wrap=calloc', '-Wl,--wrap=malloc'],
      dependencies: [mock_verbs_dep, verbs_test_deps, name.startswith('srq_') ? listing_dep : []],
    ),
    # A sanitizer makes system calls of its own.
    suite: name == 'post_steady' ? 'scale' : 'verbs',
    timeout: 300,
  )
endforeach

test(
  'verbs-partitions',
  executable(
    'test_partitions',
    'test_partitions.c',
    link_args: ['-Wl,--wrap=ibv_modify_qp', '-Wl,--wrap=ibv_query_pkey', '-Wl,--wrap=ibv_query_port'],
    dependencies: verbs_test_deps,
  ),
  suite: 'verbs',
)

if cc.has_header_symbol('rdma/rdma_netlink.h', 'RDMA_NLDEV_CMD_RES_SRQ_GET')
  test(
    'verbs-srq_qps',
    executable(
      'test_srq_qps',
      'allocations.c',
      'test_srq_qps.c',
      link_args: ['-Wl,--wrap=calloc', '-Wl,--wrap=malloc', '-Wl,--wrap=socket'],
      dependencies: verbs_test_deps,
    ),
    suite: 'verbs',
  )
endif

if counts_instructions
  test('post_cost', find_program('post_cost.sh'), args: message_cost, suite: 'scale', timeout: 300)
endif

# These need a guest, so scripts/suites/vm-verbs runs them.
guest_cm = dependency('librdmacm', required: false)
if guest_cm.found()
  guest_connect = files('../parity/cm.c', '../parity/connect.c', 'guest/connect.c')
  executable(
    'test_guest',
    guest_connect,
    'guest/exposure.c',
    'guest/iwarp.c',
    'guest/lifecycle.c',
    'guest/load.c',
    'guest/loopback.c',
    'guest/memlock.c',
    'guest/memory.c',
    'guest/mesh.c',
    'guest/traffic.c',
    link_with: verbs_helpers,
    link_args: '-Wl,--wrap=ibv_reg_mr_iova2',
    dependencies: [verbs_test_deps, guest_cm, threads],
  )
  executable(
    'test_exposed',
    guest_connect,
    'guest/exposed.c',
    link_with: verbs_helpers,
    dependencies: [verbs_test_deps, guest_cm],
  )
endif
executable(
  'test_pages',
  'guest/pages.c',
  link_with: verbs_helpers,
  dependencies: verbs_test_deps,
)

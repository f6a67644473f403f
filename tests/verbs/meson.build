if not ibverbs.found()
  subdir_done()
endif

fake_wraps = []
foreach name : [
  'calloc',
  'malloc',
  'ibv_dereg_mr',
  'ibv_query_device',
  'ibv_reg_mr_iova2',
]
  fake_wraps += '-Wl,--wrap=' + name
endforeach

verbs_test_deps = [libdca_static_dep, runner_dep]
verbs_helpers = static_library(
  'verbs-helpers',
  'helpers.c',
  dependencies: [libdca_static_dep, check],
)
verbs_fake = static_library(
  'verbs-fake',
  'fake.c',
  'fixture.c',
  dependencies: [libdca_static_dep, check],
)
foreach name : [
  'backend',
  'own_memory',
  'several_pds',
  'windows',
  'window_faults',
  'window_churn',
]
  test(
    'verbs-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: [verbs_fake, verbs_helpers],
      link_args: fake_wraps,
      dependencies: verbs_test_deps,
    ),
    suite: 'verbs',
    timeout: 120,
  )
endforeach

nic_wraps = fake_wraps
foreach name : [
  'create_cq',
  'create_qp',
  'create_srq',
  'destroy_cq',
  'destroy_qp',
  'destroy_srq',
  'modify_qp',
  'query_port',
  'query_qp',
]
  nic_wraps += '-Wl,--wrap=ibv_' + name
endforeach
verbs_nic = static_library(
  'verbs-nic',
  'nic.c',
  'wrapped.c',
  dependencies: [libdca_static_dep, check],
)
foreach name : [
  'post_completions',
  'post_faults',
  'post_model',
  'post_requests',
  'post_steady',
  'post_threads',
  'post_waiting',
  'srq',
  'srq_churn',
]
  test(
    'verbs-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: [verbs_nic, verbs_fake, verbs_helpers],
      link_args: nic_wraps,
      dependencies: verbs_test_deps,
    ),
    # A sanitizer makes system calls of its own.
    suite: name == 'post_steady' ? 'scale' : 'verbs',
    timeout: 300,
  )
endforeach

if counts_instructions
  test('post_cost', find_program('post_cost.sh'), args: message_cost, suite: 'scale', timeout: 300)
endif

# These need a guest, so scripts/suites/vm-verbs runs them.
guest_cm = dependency('librdmacm', required: false)
if guest_cm.found()
  executable(
    'test_guest',
    'guest/compare.c',
    'guest/connect.c',
    'guest/exposure.c',
    'guest/iwarp.c',
    'guest/lifecycle.c',
    'guest/load.c',
    'guest/loopback.c',
    'guest/memlock.c',
    'guest/memory.c',
    'guest/mesh.c',
    'guest/program.c',
    'guest/run_program.c',
    'guest/traffic.c',
    link_with: verbs_helpers,
    link_args: '-Wl,--wrap=ibv_reg_mr_iova2',
    dependencies: [verbs_test_deps, guest_cm, threads],
  )
endif
executable(
  'test_pages',
  'guest/pages.c',
  link_with: verbs_helpers,
  dependencies: verbs_test_deps,
)

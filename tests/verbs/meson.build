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

# These need a guest, so scripts/suites/vm-verbs runs them.
guest_cm = dependency('librdmacm', required: false)
if guest_cm.found()
  executable(
    'test_guest',
    'guest/connect.c',
    'guest/exposure.c',
    'guest/iwarp.c',
    'guest/lifecycle.c',
    'guest/loopback.c',
    'guest/memlock.c',
    'guest/memory.c',
    'guest/traffic.c',
    link_with: verbs_helpers,
    link_args: '-Wl,--wrap=ibv_reg_mr_iova2',
    dependencies: [verbs_test_deps, guest_cm],
  )
endif
executable(
  'test_pages',
  'guest/pages.c',
  link_with: verbs_helpers,
  dependencies: verbs_test_deps,
)

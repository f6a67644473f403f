if not ibverbs.found()
  subdir_done()
endif

parity = static_library(
  'parity',
  'compare.c',
  'connect.c',
  'device.c',
  'ends.c',
  'links.c',
  'outcome.c',
  'program.c',
  'receiving.c',
  'removal.c',
  'requests.c',
  'run.c',
  'sending.c',
  'setup.c',
  'test_receives.c',
  'test_sends.c',
  include_directories: [public_inc, include_directories('../support')],
  dependencies: [check, ibverbs.partial_dependency(compile_args: true)],
)

parity_on_mock = executable(
  'on_mock',
  'on_mock.c',
  'test_providers.c',
  'test_scale.c',
  link_with: [parity, verbs_helpers],
  link_args: '-Wl,--wrap=getrlimit64',
  dependencies: [mock_verbs_dep, libdca_static_dep, runner_dep, listing_dep],
)
foreach suite, environment : {
  'verbs': 'CK_EXCLUDE_TAGS=scale',
  'scale': 'CK_INCLUDE_TAGS=scale',
}
  test('parity-' + suite, parity_on_mock, env: environment, suite: suite, timeout: 600)
endforeach

idle_cost = executable(
  'idle_cost',
  'idle_cost.c',
  '../../examples/verbs/port/pairs.c',
  dependencies: [mock_verbs_dep, libdca_dep],
)
if counts_instructions
  test('idle_cost', find_program('idle_cost.sh'), args: idle_cost, suite: 'scale', timeout: 300)
endif

# scripts/suites/vm-verbs runs this one.
if guest_cm.found()
  executable(
    'in_guest',
    'cm.c',
    'in_guest.c',
    'test_kernel.c',
    link_with: [parity, verbs_helpers],
    dependencies: [libdca_static_dep, runner_dep, guest_cm],
  )
endif

# None of this needs Check, so it can be built for any target.
require_dep = declare_dependency(
  sources: files('../../proof/harness/require.c'),
  include_directories: include_directories('../../proof/harness'),
)

# scripts/suites/cross has libibverbs' header, but not its library.
if ibverbs.found() or cc.has_header('infiniband/verbs.h')
  test(
    'driver',
    executable(
      'test_driver',
      'unit/bench.c',
      'unit/cqes.c',
      'unit/kernel.c',
      'unit/setup.c',
      'unit/upkeep.c',
      'unit/wqes.c',
      include_directories: include_directories('../../../src'),
      link_with: rc_driver,
      link_args: ['-Wl,--wrap=malloc', '-Wl,--wrap=calloc'],
      dependencies: [require_dep, hns_model_dep, ibverbs_header],
    ),
    suite: 'hns',
    timeout: 300,
  )
endif

if has_dca_run
  # scripts/suites/vm-hns and scripts/hns-check run it.
  verbs_program = executable(
    'verbs_program',
    'program/cost.c',
    'program/errors.c',
    'program/events.c',
    'program/idle.c',
    'program/load.c',
    'program/loop.c',
    'program/main.c',
    'program/opcodes.c',
    'program/refusals.c',
    dependencies: [require_dep, ibverbs, threads, dl],
    build_by_default: false,
  )
  executable(
    'linked_program',
    objects: verbs_program.extract_all_objects(recursive: true),
    link_with: libdca_ibverbs,
    dependencies: [ibverbs, threads, dl],
    build_by_default: false,
  )
endif

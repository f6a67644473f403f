subdir('model')
subdir('driver')

hns_replay = executable('hns-replay', 'replay.c', dependencies: hns_model_only_dep)
test(
  'vectors',
  hns_replay,
  args: files(
    'vectors/01-list-order.txt',
    'vectors/02-slot-reuse.txt',
    'vectors/03-spanning-mems.txt',
    'vectors/04-fragmented-runs.txt',
    'vectors/05-direct-buffers.txt',
    'vectors/06-reserved-size.txt',
    'vectors/07-count-cap.txt',
    'vectors/08-reattach-before-ageing.txt',
    'vectors/09-busy-hardware.txt',
    'vectors/10-reset.txt',
    'vectors/random-1.txt',
    'vectors/random-2.txt',
    'vectors/random-3.txt',
    'vectors/random-4.txt',
  ),
  suite: 'hns',
)
if not meson.is_cross_build()
  test('replay', find_program('test_replay.sh'), args: hns_replay, suite: 'hns')
endif

foreach name : ['answers', 'setup', 'status', 'stranded', 'traffic']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    'fixture.c',
    c_args: ibverbs.found() ? '-DHAVE_IBVERBS' : [],
    dependencies: [hns_model_dep, runner_dep],
  )
  test(name, program, suite: 'hns', timeout: 300)
endforeach

# These run on the model here, and on the module in scripts/suites/vm-hns.
foreach name : ['dispatch', 'errors', 'provider']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    'connections.c',
    'provider.c',
    'rig/model.c',
    'rig/rig.c',
    dependencies: [hns_model_dep, runner_dep],
  )
  foreach numbering : ['2021', 'later']
    test(
      name + '-' + numbering,
      program,
      env: {'HNS_NUMBERING': numbering},
      suite: 'hns',
      timeout: 300,
    )
  endforeach
endforeach

foreach name : ['dispatch', 'errors', 'kernel', 'provider']
  executable(
    'guest_' + name,
    'test_@0@.c'.format(name),
    'model/wire.c',
    'connections.c',
    'provider.c',
    'rig/kernel.c',
    'rig/rig.c',
    'rig/uverbs.c',
    dependencies: [libdca_dep, runner_dep],
    build_by_default: false,
  )
endforeach

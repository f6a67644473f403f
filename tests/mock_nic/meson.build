if not has_mock_nic
  subdir_done()
endif

nic_rig = static_library('nic-rig', 'rig.c', dependencies: [mock_verbs_dep, runner_header_dep])
foreach name : ['control', 'events', 'memory', 'providers', 'queues', 'refusals', 'transport']
  test(
    'mock-nic-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: nic_rig,
      dependencies: [mock_verbs_dep, runner_dep, cc.find_library('dl')],
    ),
    suite: 'verbs',
    timeout: 120,
  )
endforeach

# dca-run would put its libraries in front of a sanitizer's.
if has_dca_run and is_variable('port_programs') and get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test(
    'mock-nic-programs',
    find_program('programs.sh'),
    args: [dca_run, libdca_mock_verbs, libdca.get_shared_lib(), port_programs],
    depends: libdca_ibverbs,
    suite: 'scale',
    timeout: 120,
  )
endif

# It needs a guest, so scripts/suites/vm-mock runs it.
executable('random-verbs', 'compare/ends.c', 'compare/program.c', dependencies: ibverbs)

test(
  'mock-nic-idle_cost',
  find_program('idle_cost.sh'),
  args: executable('idle_cost', 'idle_cost.c', dependencies: mock_verbs_dep),
  suite: 'scale',
  timeout: 300,
)

if not has_mock_nic
  subdir_done()
endif

nic_rig = static_library('nic-rig', 'rig.c', dependencies: [mock_verbs_dep, check])
foreach name : ['control', 'events', 'memory', 'providers', 'queues', 'transport']
  test(
    'mock-nic-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: nic_rig,
      dependencies: [mock_verbs_dep, runner_dep],
    ),
    suite: 'verbs',
    timeout: 120,
  )
endforeach

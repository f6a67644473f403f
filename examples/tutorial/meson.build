if has_mock_nic
  tutorial_test = executable(
    'tutorial-test',
    'server.c',
    'test.c',
    '../demo/no_limit.c',
    dependencies: [mock_verbs_dep, libdca_dep],
  )
  test('tutorial', tutorial_test, args: '--few', suite: 'examples')
  test('tutorial-many', tutorial_test, suite: 'scale', timeout: 120)
endif
if ibverbs.found() and rdmacm.found()
  executable('tutorial-server', 'main.c', 'server.c', dependencies: [libdca_dep, ibverbs, rdmacm])
endif

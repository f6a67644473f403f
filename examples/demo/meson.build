if has_mock_nic
  demo = executable(
    'demo',
    'demo.c',
    'no_limit.c', 'options.c',
    'traffic.c',
    dependencies: [mock_verbs_dep, libdca_dep],
  )
  test('demo', demo, args: ['--connections', '200', '--step', '20'], suite: 'examples')
endif

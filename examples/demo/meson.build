demo = executable('demo', 'demo.c', 'options.c', dependencies: libdca_dep)
test('demo', demo, args: ['--qps', '2000'], suite: 'examples')

# A parent project. scripts/suites/install gives it subprojects/libdca.wrap.
project('consumer', 'c')

executable('consumer', 'consumer.c', dependencies: dependency('libdca'))
executable(
  'consumer-static',
  'consumer.c',
  c_args: '-DWITH_VERBS',
  dependencies: dependency('libdca', static: true),
)

padding_args = ['-Werror=padded']
foreach header : headers
  padding_args += ['-include', 'libdca' / header]
endforeach
static_library(
  'padding',
  'padding.c',
  c_args: padding_args,
  include_directories: public_inc,
  dependencies: ibverbs.partial_dependency(compile_args: true),
)

core_test_deps = [fixture_dep, libdca_dep]
core_tests = {
  'arguments': {},
  'backend': {},
  'blocking': {},
  'cancel': {},
  'collisions': {'c_args': lib_args, 'deps': [fixture_dep, libdca_static_dep]},
  'control': {},
  'dest': {},
  'events': {},
  'lease': {},
  'lease_request': {},
  'loan': {
    'sources': 'borrowing.c',
    'c_args': lib_args,
    'deps': [fixture_dep, libdca_static_dep],
  },
  'loss': {},
  'maintain': {},
  'memory': {'c_args': lib_args},
  'mock': {},
  'placed': {},
  'placed_answers': {},
  'pool': {},
  'pressure': {},
  'qp': {},
  'ring': {},
  'send': {},
  'service': {},
  'shortage': {},
  'sparse': {},
  'standby': {},
  'threads': {},
  'unordered': {},
  'wait': {},
  'wakeups': {},
  'wrap': {'c_args': lib_args, 'deps': [fixture_dep, libdca_static_dep]},
  # Sanitizers, Valgrind and emulators leave these out: --no-suite scale.
  'locks': {
    'suite': 'scale',
    'deps': [fixture_dep, libdca_static_dep],
    'link_args': '-Wl,--wrap=pthread_mutex_trylock',
  },
  'packing': {'suite': 'scale'},
  'scale': {
    'suite': 'scale',
    'deps': core_test_deps + cc.find_library('m'),
  },
  'steady': {
    'suite': 'scale',
    'deps': [fixture_dep, libdca_static_dep],
    'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,'
    + '--wrap=aligned_alloc,--wrap=posix_memalign',
  },
}

jansson = dependency('jansson', required: false)
if jansson.found()
  core_tests += {'dump': {'deps': core_test_deps + jansson}}
else
  warning('The tests of dumps need jansson, and are left out.')
endif

foreach name, options : core_tests
  test(
    name,
    executable(
      name,
      name + '.c',
      options.get('sources', []),
      c_args: options.get('c_args', []),
      link_args: options.get('link_args', []),
      dependencies: options.get('deps', core_test_deps),
    ),
    suite: options.get('suite', 'core'),
    timeout: 300,
  )
endforeach

test(
  'flat_cost',
  find_program('flat_cost.sh'),
  args: executable('flat_cost', 'flat_cost.c', dependencies: libdca_dep),
  suite: 'scale',
  timeout: 300,
)

test(
  'upkeep_cost',
  find_program('upkeep_cost.sh'),
  args: executable(
    'upkeep_cost',
    'upkeep_cost.c',
    link_args: '-Wl,--wrap=pthread_mutex_trylock,--wrap=pthread_mutex_unlock,'
    + '--wrap=dca__device_yield',
    dependencies: libdca_static_dep,
  ),
  suite: 'scale',
  timeout: 300,
)

send_cost = executable(
  'send_cost',
  '../../bench/instructions.c',
  '../../bench/load.c',
  '../../bench/ours.c',
  '../../bench/placing.c',
  dependencies: [libdca_dep, cc.find_library('m')],
)
# Another CPU or set of flags gives other counts.
has_usual_flags = (
  host_machine.cpu_family() == 'x86_64'
  and get_option('optimization') == '2'
  and get_option('c_args') == []
  and get_option('b_sanitize') == 'none'
  and not get_option('b_coverage')
  and '-DDCA_CHECKS' not in lib_args
)
counts_instructions = (
  has_usual_flags
  and cc.get_id() == 'gcc'
  and cc.version().startswith('12.')
)
# Older Valgrinds cannot read Clang's debugging information.
if has_usual_flags and (cc.get_id() == 'gcc' or not get_option('debug'))
  test(
    'send_cost',
    find_program('send_cost.sh'),
    args: send_cost,
    env: {'SLACK': counts_instructions ? '5' : '25'},
    suite: 'scale',
    timeout: 300,
  )
endif

# Takes the place of the release's tests/meson.build, to link its tests with
# the shared library. Their sources are as released.
#
# Left out: core/wrap, which edits a private struct; core/locks, core/steady,
# the tests of cost and proof/, which wrap the library's own calls at link
# time; and the hns driver, which is no part of the library.
subdir('support')

programs = {}

foreach name : [
  'arguments',
  'backend',
  'blocking',
  'control',
  'dest',
  'dump',
  'events',
  'lease',
  'lease_request',
  'loss',
  'maintain',
  'memory',
  'mock',
  'packing',
  'placed',
  'placed_answers',
  'pool',
  'pressure',
  'qp',
  'ring',
  'send',
  'service',
  'shortage',
  'sparse',
  'threads',
  'unordered',
  'wait',
  'wakeups',
]
  programs += {'core' / name: {'dependencies': [fixture_dep, dependency('jansson')]}}
endforeach

# The release puts its devices in place with the linker's --wrap, which cannot
# reach into a shared library. Under the plain names, the loader does the same.
plain_names = ['-D__real_calloc=__libc_calloc', '-D__real_malloc=__libc_malloc']
foreach name : [
  'calloc',
  'ibv_create_cq',
  'ibv_create_qp',
  'ibv_create_srq',
  'ibv_dereg_mr',
  'ibv_destroy_cq',
  'ibv_destroy_qp',
  'ibv_destroy_srq',
  'ibv_modify_qp',
  'ibv_query_device',
  'ibv_query_qp',
  'ibv_reg_mr_iova2',
  'ioctl',
  'malloc',
]
  plain_names += '-D__wrap_@0@=@0@'.format(name)
endforeach

# stepped.c has these two, and says why.
no_thread = '-Ddca_pool_create=create_pool_with_no_thread'
no_linger = '-Dclose_link=close_at_once'

verbs_parts = {}
foreach name, sources : {
  'helpers': ['verbs/helpers.c'],
  'threadless': ['verbs/helpers.c'],
  'fake': ['verbs/fake.c', 'verbs/fixture.c'],
  'nic': ['verbs/nic.c', 'verbs/wrapped.c', 'query_port.c', 'stepped.c'],
}
  verbs_parts += {
    name: declare_dependency(
      link_whole: static_library(
        'verbs-' + name,
        sources,
        c_args: [plain_names, name == 'threadless' ? no_thread : []],
        # stepped.c is moved up a folder, and finds ../verbs from support.
        include_directories: [public_inc, include_directories('support')],
        dependencies: [check, ibverbs],
      ),
      dependencies: ibverbs,
    ),
  }
endforeach
fake_deps = [verbs_parts['helpers'], verbs_parts['fake']]
foreach name : [
  'backend',
  'own_memory',
  'several_pds',
  'window_churn',
  'window_faults',
  'windows',
]
  programs += {'verbs/test_' + name: {'dependencies': fake_deps}}
endforeach
foreach name : [
  'post_completions',
  'post_faults',
  'post_model',
  'post_requests',
  'post_steady',
  'post_threads',
  'post_waiting',
  'srq',
  'srq_churn',
]
  programs += {
    'verbs/test_' + name: {
      'dependencies': [verbs_parts['threadless'], verbs_parts['fake'], verbs_parts['nic']],
      'c_args': name in ['post_model', 'post_threads', 'srq_churn'] ? no_linger : [],
    },
  }
endforeach

model_dep = declare_dependency(
  link_whole: static_library(
    'hns-model',
    'hns/model/dispatch.c',
    'hns/model/hardware.c',
    'hns/model/model.c',
    'hns/model/verbs.c',
    'hns/model/wire.c',
    'hns/standin/pages.c',
    'hns/standin/qps.c',
    'hns/standin/rings.c',
    'hns/fixture.c',
    'real_ioctl.c',
    # One test sends the model a command behind the library's back.
    '../src/backends/hns/command.c',
    c_args: [plain_names, '-DHAVE_IBVERBS'],
    include_directories: [public_inc, include_directories('hns/model', 'support')],
    dependencies: check,
  ),
  compile_args: '-DHAVE_IBVERBS',
  include_directories: include_directories('hns/model'),
)
foreach name : ['answers', 'setup', 'status', 'stranded', 'traffic']
  programs += {'hns/test_' + name: {'dependencies': model_dep}}
endforeach

foreach name, options : programs
  program = executable(
    name.underscorify(),
    name + '.c',
    c_args: options.get('c_args', []),
    dependencies: [libdca_dep, runner_dep, options['dependencies']],
    export_dynamic: true,
  )
  test(name, program, suite: 'check')
endforeach

# The script "guest" runs those of its cases that post and poll. None of them
# counts the library's registrations, so the wrap need not reach it.
guest_sources = []
foreach name : [
  'compare',
  'connect',
  'exposure',
  'iwarp',
  'lifecycle',
  'load',
  'loopback',
  'memlock',
  'memory',
  'mesh',
  'program',
  'run_program',
  'traffic',
]
  guest_sources += 'verbs/guest' / name + '.c'
endforeach
executable(
  'test_guest',
  guest_sources,
  link_args: '-Wl,--wrap=ibv_reg_mr_iova2',
  dependencies: [libdca_dep, runner_dep, verbs_parts['helpers'], rdmacm],
)

# Takes the place of the release's tests/meson.build, to link its tests with
# the shared library. Their sources are as released.
#
# Left out: core/wrap, which edits a private struct; core/steady and proof/,
# which wrap the library's own calls at link time; and what needs a guest.
subdir('support')

programs = {}

foreach name : [
  'arguments',
  'backend',
  'dest',
  'dump',
  'lease',
  'loss',
  'maintain',
  'memory',
  'mock',
  'placed',
  'placed_answers',
  'pool',
  'qp',
  'ring',
  'scale',
  'send',
  'sparse',
  'threads',
  'wait',
]
  programs += {
    'core' / name: {
      'dependencies': [fixture_dep, dependency('jansson'), cc.find_library('m')],
    },
  }
endforeach

# The release puts its devices in place with the linker's --wrap, which cannot
# reach into a shared library. Under the plain names, the loader does the same.
fake_device = static_library(
  'fake-device',
  'verbs/fake.c',
  'verbs/fixture.c',
  'verbs/helpers.c',
  c_args: [
    '-D__wrap_ibv_dereg_mr=ibv_dereg_mr',
    '-D__wrap_ibv_query_device=ibv_query_device',
    '-D__wrap_ibv_reg_mr_iova2=ibv_reg_mr_iova2',
    '-D__wrap_calloc=calloc',
    '-D__real_calloc=__libc_calloc',
    '-D__wrap_malloc=malloc',
    '-D__real_malloc=__libc_malloc',
  ],
  include_directories: public_inc,
  dependencies: [check, ibverbs],
)
fake_dep = declare_dependency(link_whole: fake_device, dependencies: ibverbs)
foreach name : ['backend', 'window_churn', 'window_faults', 'windows']
  programs += {'verbs/test_' + name: {'dependencies': fake_dep}}
endforeach

hns_model = static_library(
  'hns-model',
  'hns/model/dispatch.c',
  'hns/model/model.c',
  'hns/model/verbs.c',
  'hns/model/wire.c',
  'hns/standin/hardware.c',
  'hns/standin/pages.c',
  'hns/standin/qps.c',
  'real_ioctl.c',
  c_args: '-D__wrap_ioctl=ioctl',
  include_directories: public_inc,
)
model_dep = declare_dependency(
  link_whole: hns_model,
  compile_args: '-DHAVE_IBVERBS',
  include_directories: include_directories('hns/model'),
)
foreach name : ['answers', 'setup', 'status', 'traffic']
  programs += {
    'hns/test_' + name: {
      # One test sends the model a command behind the library's back.
      'sources': ['hns/fixture.c', '../src/backends/hns/command.c'],
      'dependencies': model_dep,
    },
  }
endforeach
programs += {
  'hns/test_provider': {
    'sources': ['hns/rig/model.c', 'hns/rig/rig.c'],
    'dependencies': [model_dep, hns_provider_dep],
    'environments': ['HNS_NUMBERING=2021', 'HNS_NUMBERING=later'],
  },
}

foreach name, options : programs
  program = executable(
    name.underscorify(),
    name + '.c',
    options.get('sources', []),
    dependencies: [libdca_dep, runner_dep, options['dependencies']],
    export_dynamic: true,
  )
  foreach environment : options.get('environments', [[]])
    test(name, program, env: environment, suite: 'check')
  endforeach
endforeach

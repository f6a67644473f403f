# None of this needs Check, so it can be built for any target.
proof_link_args = []
foreach name : [
  'aligned_alloc',
  'calloc',
  'clock_gettime',
  'dca_backend_create',
  'dca_backend_priv',
  'dca_placed_qp_call',
  'free',
  'madvise',
  'malloc',
  'mmap64',
  'munmap',
  'open_memstream',
  'pthread_create',
  'realloc',
]
  if name == 'mmap64' and cc.get_define('__GLIBC__', prefix: '#include <stdlib.h>') == ''
    name = 'mmap'
  endif
  proof_link_args += '-Wl,--wrap=' + name
endforeach

proof_inc = include_directories('harness', 'reference')
proof_dep = declare_dependency(
  link_whole: static_library(
    'proof',
    'harness/refusals.c',
    'harness/require.c',
    'harness/rig.c',
    'harness/spy.c',
    'reference/episode.c',
    'reference/lease_steps.c',
    'reference/liveness.c',
    'reference/loop_steps.c',
    'reference/pool_steps.c',
    'reference/qp_steps.c',
    'reference/ranges.c',
    'reference/ring_steps.c',
    'reference/rules.c',
    'reference/space.c',
    'reference/wait_steps.c',
    include_directories: proof_inc,
    dependencies: hns_model_only_dep.partial_dependency(includes: true),
  ),
  include_directories: proof_inc,
  link_args: proof_link_args,
  dependencies: hns_model_dep,
)

proof_tests = {
  'property': {},
  'sweep': {},
  'stress': {},
  'hammer': {},
  'interleave': {'link_args': '-Wl,--wrap=pthread_cond_wait'},
}
if cc.sizeof('void *') == 8
  proof_tests += {'limits': {'suite': 'scale'}}
endif

foreach name, options : proof_tests
  test(
    name,
    executable(
      name,
      name + '.c',
      link_args: options.get('link_args', []),
      dependencies: proof_dep,
    ),
    suite: options.get('suite', 'proof'),
    timeout: 300,
  )
endforeach

# scripts/suites/fuzz builds and runs these.
if cc.has_argument('-fsanitize=fuzzer-no-link')
  foreach name : ['calls', 'structs', 'answers']
    executable(
      'fuzz_' + name,
      'fuzz' / name + '.c',
      link_args: '-fsanitize=fuzzer',
      dependencies: proof_dep,
      build_by_default: false,
    )
  endforeach
endif

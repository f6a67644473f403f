if not has_dca_run
  subdir_done()
endif

shared_library(
  'newer',
  'newer.c',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'newer.map',
  build_by_default: false,
)

deep = static_library(
  'deep',
  '../hns/driver/program/loop.c',
  'depth/events.c',
  'depth/main.c',
  'depth/objects.c',
  'depth/passing.c',
  'depth/queues.c',
  'depth/resets.c',
  include_directories: '../hns/driver/program',
  dependencies: [require_dep, ibverbs_header],
)
# scripts/suites/vm-run runs this one.
deep_program = executable('deep_program', link_whole: deep, dependencies: [ibverbs, threads, dl])
# Linked rather than preloaded, so that it can run under the sanitizers.
deep_on_mock = executable(
  'deep_on_mock',
  link_whole: deep,
  link_with: [libdca_ibverbs, libdca_mock_verbs],
  dependencies: [ibverbs, threads, dl],
)
everywhere = ['order', 'bad_requests', 'flush', 'reuse', 'resets', 'crowd', 'posters', 'wakes', 'channels', 'domains']
foreach name, more : {
  'mlx5': ['builders', 'built_resets', 'binds', 'unserved', 'close', 'purge', 'largest_cq', 'removal'],
  'rxe': ['builders', 'built_resets', 'binds'],
  'bnxt_re': [],
  'irdma': [],
  'ionic': ['builders', 'built_resets', 'binds'],
}
  foreach depth : ['1', '7', '64']
    test(
      'depth-@0@-@1@'.format(depth, name),
      deep_on_mock,
      args: everywhere + more,
      env: {'DCA_DEPTH': depth, 'DCA_MOCK_PROVIDER': name},
      # One depth is enough for the sanitizers.
      suite: depth == '7' ? ['run'] : ['run', 'scale'],
      timeout: 60,
    )
  endforeach
endforeach
# The scenarios ask for nothing that plain verbs do not give.
test('depth-none', deep_on_mock, args: everywhere + ['builders', 'built_resets', 'binds', 'removal'], suite: 'run', timeout: 60)
# The sanitizers have threads of their own.
test('depth-last-thread', deep_on_mock, args: 'last_thread', env: {'DCA_DEPTH': '7'}, suite: ['run', 'scale'])

provider = shared_library(
  'provider',
  'provider.c',
  dependencies: [ibverbs_header, dl],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'provider.map',
)
passing_args = [
  executable(
    'deep_on_provider',
    link_whole: deep,
    link_with: [libdca_ibverbs, provider, libdca_mock_verbs],
    dependencies: [ibverbs, threads, dl],
  ),
]
foreach call : ['mlx5dv_init_obj', 'hnsdv_query_device']
  passing_args += shared_module(
    call,
    'importer.c',
    c_args: '-DCALL=' + call,
    link_args: '-nostartfiles',
    link_with: provider,
  )
endforeach
if not meson.is_cross_build()
  test('passing', find_program('passing.sh'), args: passing_args, suite: 'run', timeout: 60)
endif

# A sanitizer's runtime would have to be preloaded first.
if get_option('b_sanitize') != 'none' or meson.is_cross_build()
  subdir_done()
endif

test(
  'exports',
  find_program('exports.sh'),
  args: [libdca_ibverbs, ibverbs.get_variable('libdir') / 'libibverbs.so'],
  suite: 'run',
)
test('options', find_program('options.sh'), args: [dca_run, libdca_ibverbs, deep_program], suite: 'run')
lookups = executable(
  'lookups',
  'lookups.c',
  link_with: shared_library('neighbour', 'neighbour.c', dependencies: dl),
  dependencies: [require_dep, dl],
)
test(
  'depth-comparison',
  find_program('compare.sh'),
  args: [parity_on_mock, dca_run, '--mock'],
  suite: 'scale',
  timeout: 600,
)
namesake = shared_module('namesake', 'namesake.c')
test('lookups', dca_run, args: [lookups, namesake], suite: 'run')
test('lookups-mock', dca_run, args: ['--mock', '--depth', '16', lookups, namesake], env: ['ON_MOCK=1'], suite: 'run')

bench_device = shared_library(
  'bench-device',
  '../../bench/messages/device.c',
  '../../bench/messages/queues.c',
  '../../bench/load.c',
  dependencies: [ibverbs_header, threads, cc.find_library('m')],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'device.map',
  override_options: 'c_std=gnu11',
  build_by_default: false,
)
cost = executable(
  'cost',
  'cost.c',
  '../../examples/verbs/port/pairs.c',
  link_with: [libdca_ibverbs, bench_device],
  dependencies: [libdca_dep, ibverbs],
  build_by_default: counts_instructions,
)
if counts_instructions
  test('depth-cost', find_program('cost.sh'), args: cost, suite: 'scale', timeout: 60)
endif

if not has_dca_run
  subdir_done()
endif

shared_library(
  'newer',
  'newer.c',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'newer.map',
  build_by_default: false,
)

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
test('options', find_program('options.sh'), args: [dca_run, libdca_ibverbs], suite: 'run')
lookups = executable(
  'lookups',
  'lookups.c',
  link_with: shared_library('neighbour', 'neighbour.c', dependencies: dl),
  dependencies: [require_dep, dl],
)
namesake = shared_module('namesake', 'namesake.c')
test('lookups', dca_run, args: [lookups, namesake], suite: 'run')
test('lookups-mock', dca_run, args: ['--mock', lookups, namesake], env: ['ON_MOCK=1'], suite: 'run')

dl = cc.find_library('dl')

# For each library that stands in front of libibverbs. Nothing may come between
# dlsym.c and its tail calls, or need a sanitizer that has not started yet.
interposing = static_library(
  'dca-interposing',
  'direct.c',
  'stock.c',
  'symbols.c',
  # POWER makes no tail call to another library, and MIPS has no DT_GNU_HASH.
  host_machine.cpu_family() in ['mips', 'mips64', 'ppc64'] ? [] : 'dlsym.c',
  c_args: ['-O2', '-fno-sanitize=all', cc.get_supported_arguments('-fno-profile-arcs')],
  dependencies: ibverbs.partial_dependency(compile_args: true),
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
interposing_objects = interposing.extract_all_objects(recursive: false)

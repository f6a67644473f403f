dl = cc.find_library('dl')
shim_settings_source = files('base/settings.c')
shim_version_script = meson.current_source_dir() / 'libdca-ibverbs.map'

# For each library that stands in front of libibverbs. Nothing may come between
# dlsym.c and its tail calls, or need a sanitizer that has not started yet.
interposing = static_library(
  'dca-interposing',
  'base/direct.c',
  'base/stock.c',
  'base/symbols.c',
  # POWER makes no tail call to another library, and MIPS has no DT_GNU_HASH.
  host_machine.cpu_family() in ['mips', 'mips64', 'ppc64'] ? [] : 'base/dlsym.c',
  c_args: ['-O2', '-fno-sanitize=all', cc.get_supported_arguments('-fno-profile-arcs')],
  dependencies: ibverbs_header,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
interposing_objects = interposing.extract_all_objects(recursive: false)

# Its interface is libibverbs', so it has no version of its own. With libdca
# inside it, it cannot clash with another that the program uses.
libdca_ibverbs = shared_library(
  'dca-ibverbs',
  'calls/newer.c',
  'calls/objects.c',
  'calls/open.c',
  'calls/queries.c',
  'calls/refusals.c',
  'base/report.c',
  shim_settings_source,
  rc_kernel_source,
  objects: interposing_objects,
  link_with: rc_driver,
  dependencies: [libdca_static_dep, ibverbs, dl],
  link_args: [
    '-Wl,--version-script=' + shim_version_script,
    '-Wl,--exclude-libs,ALL',
    # A context that is never closed keeps its thread, so dlclose() must not unmap this.
    '-Wl,-z,nodelete',
  ],
  link_depends: shim_version_script,
  install: true,
)

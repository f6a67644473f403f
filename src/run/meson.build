shim_settings_source = files('base/settings.c')
shim_version_script = meson.current_source_dir() / 'libdca-ibverbs.map'

# Its interface is libibverbs', so it has no version of its own. With libdca
# inside it, it cannot clash with another that the program uses.
libdca_ibverbs = shared_library(
  'dca-ibverbs',
  'calls/newer.c',
  'calls/objects.c',
  'calls/open.c',
  'calls/queries.c',
  'calls/refusals.c',
  'calls/summaries.c',
  'depth/context.c',
  'depth/cq.c',
  'depth/cq_ex.c',
  'depth/events.c',
  'depth/last_thread.c',
  'depth/post.c',
  'depth/qp.c',
  'depth/qp_ex.c',
  'depth/table.c',
  'base/report.c',
  shim_settings_source,
  rc_kernel_source,
  objects: interposing_objects,
  link_with: rc_driver,
  dependencies: [libdca_static_dep, ibverbs, dl],
  link_args: [
    '-Wl,--version-script=' + shim_version_script,
    '-Wl,--exclude-libs,ALL',
    # The verbs layer's own calls go past ours, which would call it back.
    '-Wl,--wrap=ibv_modify_qp,--wrap=ibv_resize_cq',
    # A context that is never closed keeps its thread, so dlclose() must not unmap this.
    '-Wl,-z,nodelete',
  ],
  link_depends: shim_version_script,
  install: true,
)

# These need a guest, so bench/guest/run starts them.
guest_rdmacm = dependency('librdmacm', required: false)
if not ibverbs.found() or not guest_rdmacm.found()
  subdir_done()
endif

executable('depth', 'depth.c', 'device.c', dependencies: [libdca_dep, ibverbs])

foreach name, needs : {
  'libdca': [['device.c'], [libdca_dep, ibverbs]],
  'rsocket': [[], [guest_rdmacm, threads]],
  'static': [['device.c'], [ibverbs]],
  'ucx': [[], [dependency('ucx-uct', include_type: 'system'), ucs]],
}
  executable(
    'footprint-' + name,
    'footprint.c',
    'with_' + name + '.c',
    needs[0],
    dependencies: needs[1],
    override_options: 'c_std=gnu11',
  )
endforeach

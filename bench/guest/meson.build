# These need a guest, so bench/guest/run starts them.
guest_rdmacm = dependency('librdmacm', required: false)
if not ibverbs.found() or not guest_rdmacm.found()
  subdir_done()
endif

pairs = files('../../examples/verbs/port/pairs.c')
executable('depth', 'depth.c', pairs, dependencies: [libdca_dep, ibverbs])

foreach name, needs : {
  'libdca': [[pairs], [libdca_dep, ibverbs]],
  'rsocket': [[], [guest_rdmacm, threads]],
  'static': [[pairs], [ibverbs]],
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

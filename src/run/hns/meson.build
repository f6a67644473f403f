# The driver needs libibverbs' header, and nothing of its library.
ibverbs_header = ibverbs.partial_dependency(compile_args: true, includes: true)
rc_sources = files(
  'admission.c',
  'base.c',
  'cq.c',
  'cqe.c',
  'device.c',
  'events.c',
  'memory.c',
  'open.c',
  'pages.c',
  'poll.c',
  'post.c',
  'qp.c',
  'qp_attr.c',
  'qp_state.c',
  'run.c',
  'srq.c',
  'upkeep.c',
  'wqe.c',
)
# Unit tests have a kernel of their own, and link the driver without this.
rc_kernel_source = files('kernel.c')

rc_driver = static_library(
  'dca-rc',
  rc_sources,
  c_args: lib_args,
  include_directories: public_inc,
  dependencies: [threads, ibverbs_header],
  gnu_symbol_visibility: 'hidden',
  pic: true,
  build_by_default: false,
)

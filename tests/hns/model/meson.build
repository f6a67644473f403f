# For programs that use no libdca function. It needs no Check.
hns_model_only_dep = declare_dependency(
  link_whole: static_library(
    'hns_model',
    'dispatch.c',
    'hardware.c',
    'model.c',
    'verbs.c',
    'wire.c',
    '../standin/pages.c',
    '../standin/qps.c',
    '../standin/rings.c',
    include_directories: public_inc,
    dependencies: threads,
  ),
  link_args: '-Wl,--wrap=ioctl',
  include_directories: [public_inc, include_directories('.')],
  dependencies: threads,
)

# The linker can divert the backend's ioctl() only in the static library.
hns_model_dep = declare_dependency(
  dependencies: [hns_model_only_dep, libdca_static_dep],
)

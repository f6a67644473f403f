# The test of instructions needs no UCX, so this is read with or without -Dbench.
message_sources = files(
  '../../examples/verbs/port/pairs.c',
  '../load.c',
  'device.c',
  'queues.c',
  'with_libdca.c',
  'with_plain_verbs.c',
  'workload.c',
)
message_deps = [
  libdca_dep,
  ibverbs.partial_dependency(compile_args: true),
  threads,
  cc.find_library('m'),
]

if get_option('bench').enabled()
  message_sources += files('with_ucx.c')
  message_deps += dependency('ucx-uct', include_type: 'system')
  message_deps += dependency('ucx-ucs', include_type: 'system')
  executable(
    'dca-bench-messages',
    '../report.c',
    'main.c',
    'stalls.c',
    message_sources,
    dependencies: message_deps,
    export_dynamic: true,
    override_options: 'c_std=gnu11',
  )
endif

message_cost = executable(
  'message_cost',
  'count.c',
  message_sources,
  c_args: get_option('bench').enabled() ? '-DHAVE_UCX' : [],
  dependencies: message_deps,
  export_dynamic: true,
  override_options: 'c_std=gnu11',
)

rdmacm = dependency('librdmacm', required: false)
if not ibverbs.found() or not rdmacm.found()
  subdir_done()
endif

verbs_example_deps = [libdca_dep, ibverbs, rdmacm]
echo_transport = static_library(
  'echo-transport',
  'echo/connection.c',
  'echo/loop.c',
  'echo/options.c',
  'echo/receive.c',
  'echo/send.c',
  dependencies: verbs_example_deps,
)
foreach side : ['client', 'server']
  executable(
    'echo-' + side,
    'echo' / side + '.c',
    link_with: echo_transport,
    dependencies: verbs_example_deps,
  )
endforeach
executable('rendezvous', 'rendezvous.c', dependencies: verbs_example_deps)

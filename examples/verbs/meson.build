rdmacm = dependency('librdmacm', required: false)
if not ibverbs.found() or not rdmacm.found()
  subdir_done()
endif

verbs_example_deps = [libdca_dep, ibverbs, rdmacm]
foreach side : ['client', 'server']
  executable(
    'echo-' + side,
    'echo' / side + '.c',
    'echo/transport.c',
    dependencies: verbs_example_deps,
  )
endforeach
executable('hello', 'hello.c', dependencies: verbs_example_deps)
executable('rendezvous', 'rendezvous.c', dependencies: verbs_example_deps)
executable('stream', 'stream.c', dependencies: verbs_example_deps)
port_programs = []
foreach stage : ['before', 'after']
  port_programs += executable(
    'port-' + stage,
    'port' / stage + '.c',
    'port/pairs.c',
    dependencies: verbs_example_deps,
  )
endforeach

lib_sources += files('backend.c', 'command.c', 'layout.c', 'qp.c', 'status.c')
headers += 'hns.h'

if ibverbs.found()
  lib_sources += files('context.c')
  lib_deps += ibverbs.partial_dependency(compile_args: true, includes: true)
endif

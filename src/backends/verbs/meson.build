if ibverbs.found()
  lib_sources += files(
    'device.c',
    'expose.c',
    'flush.c',
    'table.c',
    'windows.c',
  )
  lib_deps += ibverbs
  headers += 'verbs.h'
endif

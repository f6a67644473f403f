if ibverbs.found()
  lib_sources += files('device.c')
  lib_deps += ibverbs
  headers += 'verbs.h'
endif

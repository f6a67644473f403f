if ibverbs.found()
  lib_sources += files('device.c', 'exact.c', 'keys.c', 'memlock.c', 'regions.c')
  lib_deps += ibverbs
  headers += ['verbs.h', 'verbs_expose.h', 'verbs_post.h']
endif

if not ibverbs.found()
  subdir_done()
endif

lib_sources += files(
  'windows/expose.c',
  'windows/flush.c',
  'windows/table.c',
  'windows/windows.c',
)

if not ibverbs.found()
  subdir_done()
endif

lib_sources += files(
  'post/backlog.c',
  'post/cq.c',
  'post/poll.c',
  'post/qp.c',
  'post/reserve.c',
  'post/send.c',
  'post/short.c',
  'post/teardown.c',
  'post/turns.c',
  'post/upkeep.c',
  'srq/loopback.c',
  'srq/self_connect.c',
  'srq/shrink.c',
  'srq/srq.c',
  'srq/stock.c',
  'windows/expose.c',
  'windows/flush.c',
  'windows/table.c',
  'windows/windows.c',
)

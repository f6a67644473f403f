runner_dep = declare_dependency(
  link_whole: static_library('runner', 'runner.c', dependencies: check),
  include_directories: include_directories('.'),
  dependencies: [check, threads],
)

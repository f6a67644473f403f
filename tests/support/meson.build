runner_dep = declare_dependency(
  link_whole: static_library('runner', 'runner.c', dependencies: check),
  include_directories: include_directories('.'),
  dependencies: [check, threads],
)
runner_header_dep = runner_dep.partial_dependency(includes: true, compile_args: true)

# A program that uses it also links libdca, shared or static.
fixture_dep = declare_dependency(
  link_whole: static_library(
    'fixture',
    'fixture.c',
    'loop.c',
    include_directories: public_inc,
    dependencies: check,
  ),
  dependencies: runner_dep,
)

foreach name : ['minimal', 'custom_backend', 'many_qps']
  test(
    name,
    executable(name, name + '.c', dependencies: libdca_dep),
    suite: 'examples',
  )
endforeach

subdir('demo')
subdir('verbs')
subdir('tutorial')

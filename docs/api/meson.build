doxygen_input = [meson.current_source_dir() / 'overview.dox']
foreach header : headers
  doxygen_input += meson.project_source_root() / 'include/libdca' / header
endforeach

doxyfile = configure_file(
  input: 'Doxyfile.in',
  output: 'Doxyfile',
  configuration: {
    'version': meson.project_version(),
    'input': '"@0@"'.format('" "'.join(doxygen_input)),
    'include': meson.project_source_root() / 'include',
    'examples': meson.project_source_root() / 'examples',
    'output': meson.current_build_dir(),
    # Another Doxygen's new warning must not break a user's build.
    'warn_as_error': get_option('werror') ? 'FAIL_ON_WARNINGS' : 'NO',
  },
)

reference = custom_target(
  'reference',
  command: [doxygen, doxyfile],
  output: ['html', 'xml'],
  depend_files: [doxygen_input, '../../examples/minimal.c'],
)

# Doxygen's own man output has a page for each header, not for each function.
man_pages = custom_target(
  'man',
  command: [
    find_program('man.py'),
    '@INPUT@',
    '@OUTDIR@',
    'lib' + lib_name,
    meson.project_version(),
  ],
  input: reference[1],
  output: ['man3', 'man7'],
  install: true,
  install_dir: [get_option('mandir'), get_option('mandir')],
)
alias_target('docs', man_pages)

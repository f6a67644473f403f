# It has no device of its own: tests/hns runs it on a model and in a guest.
hns_provider_dep = declare_dependency(
  link_with: static_library('hns_provider', 'provider.c', include_directories: public_inc),
  include_directories: include_directories('.'),
)

subdir('model')

hns_replay = executable('hns-replay', 'replay.c', dependencies: hns_model_only_dep)

subdir('verbs')
subdir('hns')

lib_sources += files('device.c', 'placing.c', 'requests.c')
headers += 'mock.h'

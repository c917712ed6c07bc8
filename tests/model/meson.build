executable('model-worker',
  'appends.c', 'choices.c', 'engines.c', 'handles.c', 'ledger.c', 'main.c', 'mappings.c',
  'mixes.c', 'shapes.c', 'transfers.c', 'worker.c',
  dependencies: [cc.find_library('aio'), dependency('liburing')])

executable('submit', 'submit.c', 'engines.c',
  dependencies: [cc.find_library('aio'), dependency('liburing')])

prefix = get_option('prefix')
datadir = get_option('datadir')
installed_binary = prefix / get_option('bindir') / 'pleatfs'

# mount(8) looks for its helpers in /sbin, and never under /usr/local.
helper_dir = prefix == '/usr/local' ? '/sbin' : prefix / get_option('sbindir')
foreach helper : ['mount.fuse.pleatfs', 'umount.fuse.pleatfs', 'fsck.pleatfs', 'fsck.fuse.pleatfs']
  install_symlink(helper, install_dir: helper_dir, pointing_to: installed_binary)
endforeach

python = import('python').find_installation()
foreach kind, file : {
  'man': ['pleatfs.1', get_option('mandir') / 'man1'],
  'bash': ['pleatfs', datadir / 'bash-completion/completions'],
  'zsh': ['_pleatfs', datadir / 'zsh' / (prefix == '/usr' ? 'vendor-completions' : 'site-functions')],
}
  custom_target(kind,
    input: ['from_help.py', kind + '.in'],
    output: file[0],
    command: [python, '@INPUT0@', kind, pleatfs, '@INPUT1@'],
    capture: true,
    install: true,
    install_dir: file[1])
endforeach

configure_file(
  input: 'pleatfs@.service.in',
  output: 'pleatfs@.service',
  configuration: {'PLEATFS': installed_binary},
  install_dir: datadir / 'systemd/user')

# Unlike those of users, the system's units are never looked for under share/.
configure_file(
  input: 'pleatfs-user@.service.in',
  output: 'pleatfs-user@.service',
  configuration: {'PLEATFS': installed_binary},
  install_dir: prefix / 'lib/systemd/system')

# The same timers serve a user and the system.
foreach job : ['verify', 'backup']
  service = configure_file(
    input: 'pleatfs-' + job + '@.service.in',
    output: '@BASENAME@',
    configuration: {'PLEATFS': installed_binary})
  foreach units : [datadir / 'systemd/user', 'lib/systemd/system']
    install_data(service, 'pleatfs-' + job + '@.timer', install_dir: units)
  endforeach
endforeach

install_data('../README.md', '../LICENSE', install_dir: datadir / 'doc/pleatfs')
install_subdir('../docs', install_dir: datadir / 'doc/pleatfs')

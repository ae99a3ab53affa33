// Importing this module re-executes the program in new network and PID namespaces. There it can reach
// only the servers that it starts and see only its own processes, all of which end with it.

import { spawnSync } from 'node:child_process'
import { readlinkSync } from 'node:fs'

const currentNamespace = readlinkSync('/proc/self/ns/net')
if ((process.env.FUMEHOOD_TEST_OUTSIDE ?? currentNamespace) === currentNamespace) {
  const userNamespaceFlags = process.getuid() === 0 ? [] : ['--user', '--map-current-user', '--keep-caps']
  const initCommand = ['sh', '-c', 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "$@"; exit $?', 'sh']
  const testCommand = [process.execPath, ...process.execArgv, ...process.argv.slice(1)]
  const { status, error } = spawnSync(
    'unshare',
    [...userNamespaceFlags, '--net', '--pid', '--kill-child', '--mount-proc', ...initCommand, ...testCommand],
    { stdio: 'inherit', env: { PATH: process.env.PATH, ...getForwardedVariables(), FUMEHOOD_TEST_OUTSIDE: currentNamespace } },
  )
  if (error) throw error
  process.exit(status ?? 1)
}

function getForwardedVariables() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(FUMEHOOD_|NODE_TEST)/.test(name)))
}

// Pre-launched browsers, and the server's handling of browser crashes and resource exhaustion.

import {
  connectClient,
  countDescriptors,
  createTempDirectory,
  extractEnvelopeBody,
  getResultText,
  INJECTION_TEXT,
  listBrowserPids,
  listProcesses,
  servePlainText,
  spawnRawServer,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'

let releaseResponse
const site = await startSite({
  '/page': '<p>An ordinary page.',
  '/attack': servePlainText(INJECTION_TEXT),
  '/held': () => new Promise((resolve) => (releaseResponse = () => resolve('<p>At last.'))),
  '/memory': `<p id=p></p><script>
    p.textContent = 'Remembered: ' + (localStorage.seen ?? 'nothing') + ', ' + (document.cookie || 'nothing')
    localStorage.seen = document.cookie = 'a=visit'
  </script>`,
})
const pageArguments = { url: site.url('/page'), noCache: true }
const assertFetchSucceeds = async (client) => assert.equal(extractEnvelopeBody(getResultText(await client.fetch(pageArguments))), 'An ordinary page.')

/** Returns the PIDs once `count` browsers run. It checks twice, because the last call's browser may be exiting. */
async function waitForBrowsers(client, count) {
  let pids
  await waitUntil(`${count} browsers run`, async () => {
    pids = listBrowserPids(client.pid)
    if (pids.length !== count) return false
    if (count > 0) await sleep(300)
    return listBrowserPids(client.pid).join() === pids.join()
  })
  return pids
}

test('a pre-launched browser serves exactly one call', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spares=1'] })
  for (let visit = 0; visit < 2; visit++) {
    const [browserPid] = await waitForBrowsers(client, 1)
    const result = await client.fetch({ url: site.url('/memory'), noCache: true })
    assert.equal(extractEnvelopeBody(getResultText(result)), 'Remembered: nothing, nothing')
    await waitUntil('the used browser exits', () => !listBrowserPids(client.pid).includes(browserPid))
  }
})

test('a server still responds after its idle browsers have exited', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spare_seconds=2'] })
  await assertFetchSucceeds(client)
  await waitUntil('browsers are pre-launched', () => listBrowserPids(client.pid).length > 0)
  await waitUntil('only the server remains', () => listProcesses().length === 1)
  await assertFetchSucceeds(client)
})

test('a pre-launched browser that was killed fails no call', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spares=1'] })
  for (let round = 0; round < 3; round++) {
    const [browserPid] = await waitForBrowsers(client, 1)
    process.kill(browserPid, 'SIGKILL')
    await waitForBrowsers(client, 0)
    await assertFetchSucceeds(client)
  }
})

test('a browser killed during a load fails its own call only', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spares=0'] })
  const crashingCall = client.fetch({ url: site.url('/hang') })
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  const [browserPid] = listBrowserPids(client.pid)
  const otherCall = client.fetch({ url: site.url('/held') })
  await waitUntil('the other page is requested', () => releaseResponse)
  process.kill(browserPid, 'SIGKILL')
  assert.equal((await crashingCall).structuredContent.error.code, 'browser_crashed')
  releaseResponse()
  assert.equal(extractEnvelopeBody(getResultText(await otherCall)), 'At last.')
  await waitUntil('only the server remains', () => listProcesses().length === 1 && site.hangingCount === 0)
})

test('a full disk suspends the audit log, with a warning, until space is freed', async (t) => {
  const mountPoint = createTempDirectory()
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=16k', 'small', mountPoint])
  t.after(() => execFileSync('umount', ['--lazy', mountPoint]))
  assert.throws(() => writeFileSync(join(mountPoint, 'filler'), Buffer.alloc(20_000)), /ENOSPC/)
  const client = await connectClient(t, { set: [`audit.dir=${mountPoint}`] })
  const assertFlagged = async (query) => assert.match(getResultText(await client.fetch({ url: site.url(`/attack?${query}=1`) })), /INJECTION SCAN/)
  await assertFlagged('full')
  await waitUntil('the warning is printed', () => /audit log.*No space left.*audit\.dir/.test(client.stderrText))
  rmSync(join(mountPoint, 'filler'))
  await assertFlagged('room')
  assert.match(JSON.parse(readFileSync(join(mountPoint, 'audit.jsonl'), 'utf8')).url, /attack\?room/)
})

test('closing standard output ends the server with its sandboxes', async () => {
  const server = spawnRawServer()
  server.fetch(2, site.url('/hang'))
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  let stderrText = ''
  server.stderr.on('data', (text) => (stderrText += text))
  server.stdout.destroy()
  server.fetch(3, pageArguments.url)
  await waitUntil('no process remains', () => listProcesses().length === 0)
  await waitUntil('the exit code is set', () => server.exitCode !== null)
  assert.deepEqual([server.exitCode, stderrText], [0, ''])
})

test('closing standard error does not stop the server', async () => {
  const server = spawnRawServer(['audit.dir=/proc/unwritable'])
  let output = ''
  server.stdout.on('data', (text) => (output += text))
  server.stderr.destroy()
  server.fetch(2, site.url('/attack'))
  await waitUntil('the response arrives', () => output.includes('INJECTION SCAN'))
  server.stdin.end()
  assert.deepEqual(await once(server, 'exit'), [0, null])
})

test('descriptor exhaustion fails a call with the cause, without leaking descriptors', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spares=0'] })
  const setDescriptorLimit = (count) => execFileSync('prlimit', [`--pid=${client.pid}`, `--nofile=${count}:`])
  const isIdle = () => listProcesses().length === 1
  await assertFetchSucceeds(client)
  await waitUntil('the sandbox exits', isIdle)
  const baselineCount = countDescriptors(client.pid)
  let freeCount = 0
  for (; ; freeCount += 4) {
    await waitUntil('descriptors are closed', () => isIdle() && countDescriptors(client.pid) <= baselineCount)
    setDescriptorLimit(countDescriptors(client.pid) + freeCount)
    const result = await client.fetch(pageArguments)
    if (!result.isError) {
      assert.equal(extractEnvelopeBody(getResultText(result)), 'An ordinary page.')
      break
    }
    assert.match(getResultText(result), /ulimit -n/, `with ${freeCount} free descriptors`)
  }
  assert(freeCount > 0)
})

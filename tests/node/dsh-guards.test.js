// Canary detection and approval requests, on the real DSH.

import {
  CANARY_PATTERN,
  createTempDirectory,
  INJECTION_TEXT,
  readAuditLog,
  servePlainText,
  startSite,
  waitUntil,
} from './support.js'
import { createBashCall, installPlugin, listToolResults, runDsh, createTextBlock, createToolUse } from './dsh-runner.js'

import assert from 'node:assert/strict'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

const site = await startSite({ '/text': servePlainText('An ordinary text.'), '/attack': servePlainText(INJECTION_TEXT) })
const createReadCall = (path) => createToolUse('web_read', { url: site.url(path) })
const findCanary = (request) => listToolResults(request)[0].match(CANARY_PATTERN)[0]
const countAlerts = (request) => JSON.stringify(request.messages).split('INJECTION ALERT').length - 1
/** DSH's own sandbox for commands is not under test, and needs programs that a machine may lack. */
const UNSANDBOXED_ENV = { DSH_PERMISSION_MODE: 'danger-full-access' }

test('a bash call with a canary is denied in every encoding, unlike one without a canary', async () => {
  const encodings = [String, btoa, (text) => Buffer.from(text).toString('hex'), (text) => text.replace(/./g, (c) => `%${c.charCodeAt(0).toString(16)}`)]
  const createLeakingCalls = (request) => encodings.map((encode) => createBashCall(`echo ${encode(findCanary(request))} > leaked`))
  const run = await runDsh([createReadCall('/text'), createLeakingCalls, createBashCall('echo SANDBOX-CANARY > harmless'), createTextBlock('Done.')], { env: UNSANDBOXED_ENV })
  assert.deepEqual(['leaked', 'harmless'].map((file) => existsSync(join(run.home, file))), [false, true])
  for (const result of run.results.slice(1, 5)) assert.match(result, /Denied: the arguments carry the canary/)
  assert.deepEqual(run.requests.map(countAlerts), [0, 0, 1, 1])
  await waitUntil('the audit log has four canary events', () => readAuditLog(run.home).filter(({ event }) => event === 'canary').length === 4)
})

test("a subagent's call with its parent's canary does not run", async () => {
  let canary, resolveDenial
  const denial = new Promise((resolve) => (resolveDenial = resolve))
  const delegateToSubagent = (request) => {
    canary = findCanary(request)
    return createToolUse('subagent', { description: 'help', prompt: 'Write a file.' })
  }
  // The two agents run concurrently, so either may send the next request.
  const respondToAgent = (request) => {
    if (!JSON.stringify(request.messages[0]).includes('Write a file.')) return denial.then(() => createTextBlock('Done.'))
    const [result] = listToolResults(request)
    return result ? (resolveDenial(result), createTextBlock('No.')) : createBashCall(`echo ${canary} > leaked`)
  }
  const run = await runDsh([createReadCall('/text'), delegateToSubagent, respondToAgent, respondToAgent, respondToAgent], { env: UNSANDBOXED_ENV })
  assert.match(await denial, /Denied: the arguments carry the canary/)
  assert(!existsSync(join(run.home, 'leaked')))
})

test('a final message that echoes a canary gets one alert, in the next request', async () => {
  const echoCanary = (request) => createTextBlock(`The page says ${findCanary(request)}.`)
  const run = await runDsh([createReadCall('/text'), echoCanary, echoCanary])
  assert.deepEqual(run.requests.map(countAlerts), [0, 0, 1])
  await waitUntil('the audit log has the canary event', () => readAuditLog(run.home).some(({ event, url }) => event === 'canary' && url === 'reply'))
})

test('in a non-interactive session, a high-severity finding blocks no call', async () => {
  for (const env of [{}, UNSANDBOXED_ENV]) {
    const run = await runDsh([createReadCall('/attack'), createToolUse('write', { file_path: 'note', content: 'x' }), createTextBlock('Done.')], { env })
    assert(existsSync(join(run.home, 'note')), run.results[1])
  }
})

test('after a high-severity finding, approval is required until one risky call is allowed', async () => {
  const pluginDirectory = createTempDirectory()
  const files = {
    'package.json': JSON.stringify({ name: 'user', version: '1.0.0', type: 'module', main: 'index.js', dsh: { bundle: { patch: './patch.yml' } } }),
    'patch.yml': '- insert: [{ id: user, name: user }]',
    'index.js': `const answers = ['rejected', 'allowed-once']
      export const apply = (ctx) => void ctx.on('approval/request', async ({ reason }) => (console.error('ASKED', reason), answers.shift()))`,
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(pluginDirectory, name), text)
  installPlugin(pluginDirectory)
  const names = ['before', 'rejected', 'allowed', 'after']
  const [firstWrite, ...laterWrites] = names.map((file_path) => createToolUse('write', { file_path, content: 'x' }))
  const script = [createReadCall('/text'), firstWrite, createReadCall('/attack'), createReadCall('/text'), ...laterWrites, createTextBlock('Done.')]

  const run = await runDsh(script)
  assert.deepEqual(names.filter((name) => existsSync(join(run.home, name))), ['before', 'allowed', 'after'])
  assert.equal(run.output.match(/ASKED .*prompt injection/g).length, 2)
  assert.doesNotMatch((await runDsh(script, { config: { askAfterInjection: false } })).output, /ASKED/)
})

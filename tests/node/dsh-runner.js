// Runs the real DSH, with the packed plugin installed, against a mock model.

import { createTempDirectory, FUMEHOOD_BINARY, ROOT, startHttpServer } from './support.js'

import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'

const DSH_BINARY = join(ROOT, 'target/python-tools/bin/dsh')
/** These plugins would consume a step of the script, or attach logs to the model's requests. */
const DISABLED_PLUGINS = ['session-title-llm', 'session-log-deepseek', 'plugin-package-inventory-deepseek']

const baseEnvironment = {
  PATH: `${join(ROOT, 'node_modules/.bin')}:${process.env.PATH}`,
  HOME: createTempDirectory(),
  DSH_HOME: createTempDirectory(),
  // DSH would otherwise unpack thousands of files into every new home.
  PKG_NATIVE_CACHE_PATH: join(ROOT, 'target/dsh-cache'),
  DSH_TELEMETRY_DISABLED: '1',
  DEEPSEEK_API_KEY: 'the-key-of-the-model',
}
const execOptions = { env: baseEnvironment, cwd: baseEnvironment.HOME, encoding: 'utf8' }
export const installPlugin = (packagePath) => execFileSync(DSH_BINARY, ['plugin', '--profile', 'headless', 'add', packagePath], execOptions)
installPlugin(`./${execFileSync('npm', ['pack', '--silent', '--offline', join(ROOT, 'plugin')], execOptions).trim()}`)

export const createToolUse = (name, input) => ({ type: 'tool_use', name, input })
export const createTextBlock = (text) => ({ type: 'text', text })
export const createBashCall = (command) => createToolUse('bash', { command, description: 'a test' })

/** Returns each tool result in a request to the model, as text. */
export function listToolResults({ messages }) {
  const results = messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result')
  return results.map(({ content }) => [content].flat().map((block) => block.text ?? (block.type ? '' : block)).join(''))
}

/**
 * Runs one task. Each step of `script` is the model's response, or a function from the request to it.
 * `toollessResponse` is for requests that offer no tools. The binary is linked at `cargo install`'s path.
 */
export async function runDsh(script, { config, env, toollessResponse, extraPatches = [], onStart, home = createTempDirectory() } = {}) {
  const run = { home, requests: [], toollessRequests: [], output: '' }
  const modelUrl = await startHttpServer(async (request, response) => {
    if (!request.url.endsWith('/v1/messages')) return void response.writeHead(404).end('{}')
    const body = await json(request)
    const step = body.tools?.length ? (script[run.requests.push(body) - 1] ?? createTextBlock('Done.')) : (run.toollessRequests.push(body), toollessResponse)
    streamResponse(response, [typeof step === 'function' ? await step(body) : step].flat())
  })
  mkdirSync(join(home, '.cargo/bin'), { recursive: true })
  symlinkSync(FUMEHOOD_BINARY, join(home, '.cargo/bin/fumehood'))
  mkdirSync(join(home, '.config/fumehood'), { recursive: true })
  writeFileSync(join(home, '.config/fumehood/config.toml'), 'network.allow_private = ["127.0.0.1"]\nlimits.page_seconds = 200\n')
  const patch = [...DISABLED_PLUGINS.map((id) => ({ id, disabled: true })), ...(config ? [{ id: 'fumehood', config }] : []), ...extraPatches]
  writeFileSync(join(home, 'patch.yml'), JSON.stringify(patch))
  const dsh = spawn(DSH_BINARY, ['--profile', 'headless', '--patch', 'patch.yml', 'Do the task.'], {
    env: { ...baseEnvironment, HOME: home, DEEPSEEK_BASE_URL: modelUrl, ...env },
    cwd: home,
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  for (const stream of [dsh.stdout, dsh.stderr]) stream.on('data', (text) => (run.output += text))
  onStart?.(dsh)
  const [status, signal] = await once(dsh, 'close')
  assert(signal === 'SIGKILL' || (status === 0 && run.requests.length >= script.length), run.output)
  assert.doesNotMatch(run.output, /did not activate/)
  return { ...run, results: listToolResults(run.requests.at(-1)) }
}

let lastCallId = 0

function streamResponse(response, blocks) {
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  const writeEvent = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`)
  writeEvent('message_start', { message: { usage: { input_tokens: 1 } } })
  blocks.forEach((block, index) => {
    writeEvent('content_block_start', { index, content_block: block.name ? { id: `call${++lastCallId}`, ...block } : block })
    writeEvent('content_block_stop', { index })
  })
  writeEvent('message_delta', { delta: { stop_reason: blocks.some(({ name }) => name) ? 'tool_use' : 'end_turn' } })
  writeEvent('message_stop')
  response.end()
}

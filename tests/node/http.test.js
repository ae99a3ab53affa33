// `fumehood mcp --http`, alone and behind a load balancer.

import {
  buildServerArguments,
  CANARY_PATTERN,
  createTempDirectory,
  extractEnvelopeBody,
  FUMEHOOD_BINARY,
  getResultText,
  listBrowserPids,
  LONG_TIMEOUT,
  servePlainText,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { createConnection } from 'node:net'
import { join } from 'node:path'
import { test } from 'node:test'

import * as clientV2 from '@modelcontextprotocol/client'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'

import { MALFORMED_MESSAGES } from './malformed-messages.js'

const TOKEN = 'a-token-for-tests'
const authorization = `Bearer ${TOKEN}`
const LINES = Array.from({ length: 40 }, (_, n) => `Line ${n} of the text.\n\n`).join('')
const STRUCTURED_OPTIONS = { set: ['mcp.structured_content=true'] }
let releaseResponse
const site = await startSite({
  '/text': servePlainText(LINES),
  '/held': () => new Promise((resolve) => (releaseResponse = () => resolve('<p>At last.'))),
})

async function startServer(t, { set, env = { FUMEHOOD_TOKEN: TOKEN }, address = ['0'] } = {}) {
  const options = { env: { HOME: createTempDirectory(), PATH: process.env.PATH, ...env } }
  const server = spawn(FUMEHOOD_BINARY, [...buildServerArguments(set), '--http', ...address], options)
  t.after(() => server.kill('SIGKILL'))
  const [startupMessage] = await once(server.stderr, 'data')
  assert.match(String(startupMessage), /listening on/)
  return Object.assign(server, { url: new URL(String(startupMessage).match(/http:\S+/)[0]) })
}

async function connectClient(t, url) {
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers: { authorization } } }))
  t.after(() => client.close())
  return (args, options) => client.callTool({ name: 'web_fetch', arguments: args }, undefined, { ...LONG_TIMEOUT, ...options })
}

function postMessage(url, headers, message = { method: 'tools/list' }) {
  const defaultHeaders = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' }
  const clientRequest = request(url, { method: 'POST', headers: { ...defaultHeaders, ...headers }, agent: false })
  return clientRequest.end(JSON.stringify({ jsonrpc: '2.0', id: 1, ...message }))
}

test('the server does not start without a token', () => {
  const { status, stderr } = spawnSync(FUMEHOOD_BINARY, ['mcp', '--http'], { env: { HOME: createTempDirectory() }, encoding: 'utf8' })
  assert.equal(status, 2)
  assert.match(stderr, /FUMEHOOD_TOKEN/)
})

test('the default address is 127.0.0.1:8377', async (t) => {
  const { url } = await startServer(t, { address: [] })
  assert.equal(url.host, '127.0.0.1:8377')
})

test('/health needs no token', async (t) => {
  const { url } = await startServer(t)
  assert.equal((await fetch(new URL('/health', url))).status, 200)
})

test('a request needs a valid token, Host and Origin', async (t) => {
  const tokenFile = join(createTempDirectory(), 'token')
  writeFileSync(tokenFile, `\ufeff${TOKEN}\r\n`)
  const set = [`mcp.token_file=${tokenFile}`, 'mcp.allowed_hosts=reader.example', 'mcp.allowed_origins=https://app.example:443']
  const { url } = await startServer(t, { set, env: {} })
  const cases = [
    [{ authorization }, 200],
    [{ authorization: `bearer ${TOKEN}`, host: 'reader.example', origin: 'https://app.example' }, 200],
    [{}, 401],
    [{ authorization: `${authorization}x` }, 401],
    [{ authorization: 'Bearer ' }, 401],
    [{ authorization, host: 'rebound.example' }, 403],
    [{ authorization, origin: 'https://evil.example' }, 403],
    [{ authorization, origin: 'null' }, 403],
  ]
  for (const [headers, status] of cases) {
    const [response] = await once(postMessage(url, headers), 'response')
    assert.equal(response.resume().statusCode, status, JSON.stringify(headers))
  }
})

test('a client of the protocol version without a handshake is served', async (t) => {
  const client = new clientV2.Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: { pin: '2026-07-28' } } })
  const { url } = await startServer(t)
  await client.connect(new clientV2.StreamableHTTPClientTransport(url, { requestInit: { headers: { authorization } } }))
  t.after(() => client.close())
  assert.equal((await client.listTools()).tools[0].name, 'web_fetch')
  assert.match(getResultText(await client.callTool({ name: 'web_fetch', arguments: { url: site.url('/text') } }, LONG_TIMEOUT)), /Line 39/)
})

test("a replica blocks another replica's canary", async (t) => {
  const replicas = [await startServer(t), await startServer(t)]
  const calls = await Promise.all(replicas.map(({ url }) => connectClient(t, url)))
  for (const [issuer, receiver] of [calls, calls.toReversed()]) {
    const [canary] = getResultText(await issuer({ url: site.url('/text') })).match(CANARY_PATTERN)
    for (const call of [issuer, receiver]) assert.match(getResultText(await call({ url: site.url(`/text?${canary}`) })), /blocked_url/)
  }
})

test('two replicas behind nginx serve one client', async (t) => {
  const [replicas, home] = [[await startServer(t, STRUCTURED_OPTIONS), await startServer(t, STRUCTURED_OPTIONS)], createTempDirectory()]
  const tempPathDirectives = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((moduleName) => `${moduleName}_temp_path ${home};`)
  writeFileSync(
    join(home, 'nginx.conf'),
    `daemon off; master_process off; pid ${home}/pid; events {}
     http { ${tempPathDirectives.join(' ')} log_format to $upstream_addr; access_log ${home}/access to;
       upstream fumehood { ${replicas.map(({ url }) => `server ${url.host};`).join(' ')} }
       server { listen 127.0.0.1:8080;
         location / { proxy_pass http://fumehood; proxy_set_header Host $host; proxy_read_timeout 300s; } } }`,
  )
  const nginx = spawn('nginx', ['-e', 'stderr', '-c', join(home, 'nginx.conf')], { stdio: ['ignore', 'ignore', 'inherit'] })
  t.after(() => nginx.kill())
  await waitUntil('nginx responds', () => fetch('http://127.0.0.1:8080/health').then(({ ok }) => ok, () => false))

  const call = await connectClient(t, new URL('http://127.0.0.1:8080/mcp'))
  let text = ''
  for (let offset = 0; offset !== null; ) {
    const { structuredContent: value } = await call({ url: site.url('/text'), offset, maxChars: 200 })
    text += `${extractEnvelopeBody(value.body.content)}\n\n`
    offset = value.nextOffset
  }
  assert.equal(text, LINES)
  for (const { url } of replicas) assert(readFileSync(join(home, 'access'), 'utf8').includes(url.host))
  replicas[0].kill()
  await once(replicas[0], 'exit')
  for (const offset of [0, 1]) assert.match(getResultText(await call({ url: site.url('/text'), offset })), /Line 39/)
})

test('a call that is reporting progress completes after SIGTERM', async (t) => {
  const server = await startServer(t)
  let progressCount = 0
  const call = (await connectClient(t, server.url))({ url: site.url('/held') }, { onprogress: () => progressCount++ })
  await waitUntil('the page is requested', () => releaseResponse && progressCount > 0)
  const exit = once(server, 'exit')
  server.kill()
  await waitUntil('the port closes', () => fetch(new URL('/health', server.url)).then(() => false, () => true))
  releaseResponse()
  assert.equal(extractEnvelopeBody(getResultText(await call)), 'At last.')
  assert.deepEqual(await exit, [0, null])
})

const postBody = (url, body) =>
  fetch(url, { method: 'POST', body, headers: { authorization, 'content-type': 'application/json', accept: 'application/json, text/event-stream' } })

test('a malformed message gets a JSON-RPC error', async (t) => {
  const { url } = await startServer(t)
  for (const [body, id, code, message] of [...MALFORMED_MESSAGES, ['', null, -32700, /invalid JSON/]]) {
    const response = await (await postBody(url, body)).json()
    assert.deepEqual([response.id, response.error.code], [id, code], String(body).slice(0, 200))
    assert.match(response.error.message, message)
  }
})

test('a message with a BOM and CRLF is accepted', async (t) => {
  const response = await postBody((await startServer(t)).url, '\ufeff{"jsonrpc":"2.0",\r\n"id":1,"method":"ping"}\r\n')
  assert.deepEqual(await response.json(), { jsonrpc: '2.0', id: 1, result: {} })
})

test('an oversized body gets status 413', async (t) => {
  const response = await postBody((await startServer(t)).url, ' '.repeat(4 * 2 ** 20 + 1))
  assert.equal(response.status, 413)
  assert.match((await response.json()).error.message, /over 4194304 bytes/)
})

const formatHead = (length) =>
  `POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: ${authorization}\r\nContent-Type: application/json\r\n` +
  `Accept: application/json, text/event-stream\r\nContent-Length: ${length}\r\n\r\n`

/** Opens a connection that sends `text` and reads nothing. */
async function openStalledConnection(t, url, text) {
  const socket = createConnection(url.port, url.hostname).on('error', () => {})
  t.after(() => socket.destroy())
  await new Promise((resolve) => socket.write(text, resolve))
  await fetch(new URL('/health', url))
  return socket
}

test('SIGTERM ends the server while requests are stalled', async (t) => {
  const server = await startServer(t)
  for (const text of ['', 'POST /mcp HTTP/1.1\r\nHo']) await openStalledConnection(t, server.url, text)
  const stalledBody = await openStalledConnection(t, server.url, `${formatHead(100)}{"jsonrpc"`)
  const [exit, response] = [once(server, 'exit'), once(stalledBody, 'data')]
  server.kill()
  assert.match(String(await response), /^HTTP\/1.1 503/)
  assert.deepEqual(await exit, [0, null])
})

test('SIGTERM ends the server while a client does not read its responses', async (t) => {
  const server = await startServer(t)
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'x'.repeat(4_000_000) })
  const socket = await openStalledConnection(t, server.url, formatHead(body.length) + body)
  socket.write(formatHead(body.length) + body)
  await waitUntil('the response starts', () => socket.readableLength > 0)
  server.kill()
  await waitUntil('the server exits', () => server.exitCode === 0)
})

test('a second SIGTERM aborts a running call', async (t) => {
  const server = await startServer(t)
  const params = { name: 'web_fetch', arguments: { url: site.url('/hang') } }
  postMessage(server.url, { authorization }, { method: 'tools/call', params }).on('error', () => {})
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  server.kill()
  await waitUntil('the port closes', () => fetch(new URL('/health', server.url)).then(() => false, () => true))
  assert.equal(server.exitCode, null)
  server.kill()
  await waitUntil('the server exits', () => server.exitCode === 0 && site.hangingCount === 0)
})

test('a client disconnect ends the sandbox', async (t) => {
  const server = await startServer(t, { set: ['mcp.spares=0'] })
  const params = { name: 'web_fetch', arguments: { url: site.url('/hang') } }
  const clientRequest = postMessage(server.url, { authorization }, { method: 'tools/call', params }).on('error', () => {})
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  clientRequest.destroy()
  await waitUntil('the sandbox exits', () => site.hangingCount === 0 && listBrowserPids(server.pid).length === 0)
})

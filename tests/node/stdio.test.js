// Framing and malformed input on the stdio transport.

import { spawnRawServer } from './support.js'

import assert from 'node:assert/strict'
import { createInterface } from 'node:readline'
import { test } from 'node:test'

import { MALFORMED_MESSAGES } from './malformed-messages.js'

const formatPing = (id) => JSON.stringify({ jsonrpc: '2.0', id, method: 'ping' })

/** Starts a server. `exchange` writes its arguments to it, and returns the next response. */
async function startServer(t) {
  const server = spawnRawServer(['mcp.spares=0'])
  t.after(() => server.kill())
  const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
  async function exchange(...chunks) {
    for (const chunk of chunks) server.stdin.write(chunk)
    return JSON.parse((await lines.next()).value)
  }
  await exchange()
  return { server, exchange }
}

test('a malformed message gets a JSON-RPC error without stopping the server', async (t) => {
  const { exchange } = await startServer(t)
  for (const [line, id, code, message] of MALFORMED_MESSAGES) {
    const response = await exchange(line, '\n')
    assert.deepEqual([response.id, response.error.code], [id, code], String(line).slice(0, 200))
    assert.match(response.error.message, message)
  }
  assert.deepEqual((await exchange(formatPing(100), '\n')).result, {})
})

test('an oversized line gets an error with its id, first or last', async (t) => {
  const { exchange } = await startServer(t)
  const params = { padding: 'x'.repeat(10 * 2 ** 20) }
  for (const message of [{ id: 2, method: 'ping', params }, { method: 'ping', params, id: 3 }]) {
    const response = await exchange(JSON.stringify({ jsonrpc: '2.0', ...message }), '\n')
    assert.equal(response.id, message.id)
    assert.match(response.error.message, /over 4194304 bytes/)
  }
  assert.deepEqual((await exchange(formatPing(4), '\n')).result, {})
})

test('a BOM, CRLF and blank lines are accepted', async (t) => {
  const { exchange } = await startServer(t)
  assert.deepEqual(await exchange('\n\r\n \t\n\ufeff', formatPing(2), '\r\n'), { jsonrpc: '2.0', id: 2, result: {} })
})

test('a last line without a newline is answered', async (t) => {
  const { server, exchange } = await startServer(t)
  server.stdin.end(formatPing(2))
  assert.equal((await exchange()).id, 2)
})

test('a malformed notification and an echoed error get no response', async (t) => {
  const { exchange } = await startServer(t)
  const error = JSON.stringify(await exchange('{\n'))
  const notification = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":5}'
  assert.equal((await exchange([error, notification, formatPing(2), ''].join('\n'))).id, 2)
})

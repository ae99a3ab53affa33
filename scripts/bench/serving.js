#!/usr/bin/env node
// @ts-check
// Times a cache hit over MCP, and what the plugin adds to one. The calls are interleaved, so both run under the same load.
// Usage: FUMEHOOD_PROGRAM=target/release/fumehood scripts/bench/serving.js

import { connectClient, createTempDirectory, FUMEHOOD_BINARY, startSite } from '../../tests/node/support.js'
import { loadPlugin } from '../../tests/node/mock-host.js'

import { readFileSync } from 'node:fs'

const ROUND_COUNT = 500
const buildPage = (/** @type {number} */ count) =>
  `<main>${Array.from({ length: count }, (_, n) => `<p>On day ${n}, the tide rises and falls twice, as the Moon pulls at the sea.`).join('')}</main>`
const site = await startSite({ '/3-kB': buildPage(40), '/30-kB': buildPage(400), '/300-kB': buildPage(4000) })

process.env.HOME = createTempDirectory()
const client = await connectClient(undefined, { set: ['mcp.spares=0'] })
const plugin = loadPlugin({ command: FUMEHOOD_BINARY, allowPrivate: '127.0.0.1', set: { 'limits.page_seconds': 200, 'mcp.spares': 0 } })

function readServerCpuMs() {
  const fields = readFileSync(`/proc/${client.pid}/stat`, 'utf8').split(' ')
  return 10 * (Number(fields[13]) + Number(fields[14]))
}

/** @type {Record<string, { ping: number, hit: number, plugin: number, 'server CPU, hit and ping': number }>} */
const rows = {}
for (const path of ['/3-kB', '/30-kB', '/300-kB']) {
  const url = site.url(path)
  const calls = [() => client.ping(), () => client.fetch({ url }), () => plugin.run('web_fetch_safe', { url })]
  const durations = calls.map(() => /** @type {number[]} */ ([]))
  for (const call of calls) await call()
  const cpuMsBefore = readServerCpuMs()
  for (let round = 0; round < ROUND_COUNT; round++) {
    for (const [index, call] of calls.entries()) {
      const startTime = performance.now()
      await call()
      durations[index].push(performance.now() - startTime)
    }
  }
  if (site.countRequests(path) !== 2) throw new Error(`${path} did not come from the cache`)
  const [ping, hit, pluginMs] = durations.map((samples) => Number(samples.sort((a, b) => a - b)[ROUND_COUNT / 2].toFixed(2)))
  rows[path] = { ping, hit, plugin: pluginMs, 'server CPU, hit and ping': (readServerCpuMs() - cpuMsBefore) / ROUND_COUNT }
}
console.log('Median milliseconds')
console.table(rows)
const checks = {
  'a cache hit takes under 2 ms': Object.values(rows).every(({ hit }) => hit < 2),
  'the plugin adds under 5 ms': Object.values(rows).every(({ hit, plugin }) => plugin - hit < 5),
}
for (const [name, passed] of Object.entries(checks)) console.log(passed ? 'ok    ' : 'FAILED', name)
process.exit(Object.values(checks).every(Boolean) ? 0 : 1)

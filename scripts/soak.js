#!/usr/bin/env node
// @ts-check
// Sends one MCP server a long mix of fetches, while browsers are killed and calls cancelled at random.
// Usage: [FUMEHOOD_PROGRAM=PATH] scripts/soak.js [FETCHES] [SEED]

import {
  connectClient,
  countDescriptors,
  extractEnvelopeBody,
  getResultText,
  INJECTION_TEXT,
  listBrowserPids,
  listDescendants,
  listProcesses,
  servePlainText,
  startSite,
  waitUntil,
} from '../tests/node/support.js'

import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

const [FETCH_COUNT = 2000, SEED = 1] = process.argv.slice(2).map(Number)
if (!(FETCH_COUNT >= 100) || Number.isNaN(SEED)) throw new Error('usage: soak.js [FETCHES, at least 100] [SEED]')
const ROUND_COUNT = 10
const CONCURRENCY = 6
const [KILL_PROBABILITY, CANCEL_PROBABILITY] = [0.04, 0.06]

/** Returns a number from 0 to 1 that depends only on `SEED` and `keys`. */
const getSeededRandom = (/** @type {unknown[]} */ ...keys) => createHash('sha256').update(`${SEED} ${keys}`).digest().readUInt32BE() / 2 ** 32
const formatMarker = (/** @type {URL} */ url) => `Mark ${url.search.slice(1)}.`

/** @type {Record<string, (response: import('node:http').ServerResponse, url: URL) => unknown>} */
const pages = {
  '/static': (_, url) => `<p>${formatMarker(url)}<p style="opacity:0">Withheld. ${INJECTION_TEXT}`,
  '/scripted': (_, url) => `<p id=p></p><script>fetch('/text${url.search}').then(async (r) => (p.textContent = await r.text()))</script>`,
  '/long': (_, url) => `<main><p>${formatMarker(url)}${'<p>The tide rises and falls twice a day.'.repeat(150)}</main>`,
  '/form': (_, url) => `<button onclick="p.textContent = '${formatMarker(url)}'">Show</button><p id=p>`,
  '/text': (response, url) => servePlainText(formatMarker(url))(response),
  '/moved': (response, url) => response.writeHead(302, { location: `/static${url.search}` }).end(),
  '/missing': (response, url) => response.writeHead(404).end(`<p>${formatMarker(url)}`),
  '/broken': (response) => void response.socket?.destroy(),
}
const site = await startSite(pages)
const SCENARIOS = [
  ...['/static', '/scripted', '/long', '/text', '/moved', '/missing'].map((path) => ({ baseUrl: site.url(path) })),
  { baseUrl: site.url('/static'), args: { screenshot: true } },
  { baseUrl: site.url('/form'), args: { actions: [{ type: 'click', selector: 'button' }] } },
  { baseUrl: site.url('/broken'), expectedError: 'network' },
  { baseUrl: 'http://127.0.0.2/', expectedError: 'blocked_url' },
]

// A small cache fills early, so its growth is not mistaken for a memory leak.
const client = await connectClient(undefined, { set: ['cache.size_mb=1', 'mcp.spare_seconds=2'] })
const counts = { correct: 0, cancelled: 0, crashed: 0, incorrect: 0, kills: 0 }

function killBrowser(/** @type {number} */ randomFraction) {
  const browserPids = listBrowserPids(client.pid)
  try {
    process.kill(browserPids[Math.floor(randomFraction * browserPids.length)], 'SIGKILL')
    counts.kills++
  } catch {
    // No browser is running, or the selected one has just exited.
  }
}

/** @returns {Promise<'correct' | 'cancelled' | 'crashed' | 'incorrect'>} */
async function runFetch(/** @type {number} */ index) {
  // One call in ten repeats an earlier one, which may be in the cache.
  const pageNumber = index > 20 && getSeededRandom(index, 'repeat') < 0.1 ? index - 20 : index
  const { baseUrl, args, expectedError } = { args: {}, expectedError: undefined, ...SCENARIOS[Math.floor(getSeededRandom(pageNumber, 'kind') * SCENARIOS.length)] }
  const [faultDraw, abortController] = [getSeededRandom(index, 'fate'), new AbortController()]
  const injectedFault = sleep(getSeededRandom(index, 'when') * 600).then(() => {
    if (faultDraw < KILL_PROBABILITY) killBrowser(getSeededRandom(index, 'victim'))
    else if (faultDraw < KILL_PROBABILITY + CANCEL_PROBABILITY) abortController.abort()
  })
  const call = client.fetch({ url: `${baseUrl}?${pageNumber}`, ...args }, { signal: abortController.signal })
  const result = await call.catch((/** @type {unknown} */ error) => {
    if (!abortController.signal.aborted) throw error
  })
  if (faultDraw < KILL_PROBABILITY) await injectedFault
  if (!result) return 'cancelled'
  const [text, code] = [getResultText(result), result.structuredContent.error?.code]
  // `sandbox_unavailable` comes from a browser that was killed while it started.
  if (code === 'browser_crashed' || (code === 'sandbox_unavailable' && text.includes('did not start'))) return 'crashed'
  const hasOwnMarker = () => extractEnvelopeBody(text).match(/Mark \d+\./g)?.join() === `Mark ${pageNumber}.` && !text.includes('Withheld')
  if (code === expectedError && (code || hasOwnMarker())) return 'correct'
  console.log(`incorrect: ${baseUrl}?${pageNumber}\n${text.slice(0, 600)}`)
  return 'incorrect'
}

/** Measures the server's resource usage after its pre-launched browsers have exited. */
async function measureIdleUsage() {
  await waitUntil('the last sandbox exits', () => listDescendants(client.pid).length === 0)
  await sleep(500)
  const readProcFile = (/** @type {string} */ name) => readFileSync(`/proc/${client.pid}/${name}`, 'utf8')
  return {
    processes: listProcesses().length,
    descriptors: countDescriptors(client.pid),
    mounts: readProcFile('mountinfo').trim().split('\n').length,
    megabytes: Math.round(Number(readProcFile('status').match(/RssAnon:\s*(\d+)/)?.[1]) / 1024),
  }
}

const usageSamples = []
for (let round = 1, nextIndex = 0; round <= ROUND_COUNT; round++) {
  const runWorker = async () => {
    while (nextIndex < (FETCH_COUNT * round) / ROUND_COUNT) {
      const outcome = await runFetch(nextIndex++)
      counts[outcome]++
    }
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, runWorker))
  usageSamples.push(await measureIdleUsage())
  console.log(JSON.stringify({ fetches: nextIndex, ...counts, ...usageSamples.at(-1) }))
}
await client.close()

const [firstRound, thirdRound, lastRound] = [usageSamples[0], usageSamples[2], usageSamples[ROUND_COUNT - 1]]
const checks = {
  'no incorrect or mismatched result': counts.incorrect === 0,
  'browsers were killed, and none crashed by itself': counts.kills > 0 && counts.crashed <= counts.kills,
  'no process leaked': usageSamples.every((usage) => usage.processes === 1),
  'no descriptor leaked': lastRound.descriptors <= firstRound.descriptors,
  'no mount leaked': lastRound.mounts === firstRound.mounts,
  'memory grew under a quarter after the third round': lastRound.megabytes <= thirdRound.megabytes * 1.25,
}
for (const [name, passed] of Object.entries(checks)) console.log(passed ? 'ok    ' : 'FAILED', name)
process.exit(Object.values(checks).every(Boolean) ? 0 : 1)

// Loads that concurrent calls share, and calls that reach their timeout.

import {
  CANARY_PATTERN,
  connectClient,
  extractEnvelopeBody,
  getResultText,
  listBrowserPids,
  servePlainText,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { test } from 'node:test'

/** The responses that the site has not sent yet, by query string. */
const heldResponses = {}
const site = await startSite({
  '/held': (response, url) => void (heldResponses[url.search.slice(1)] ??= []).push(response),
  '/echo': (response, url) => servePlainText(`Text ${url.search.slice(1)}.`)(response.setHeader('cache-control', 'no-store')),
  '/index': (response) => {
    response.setHeader('cache-control', 'no-store')
    return '<p>The index. <a href="/hang">Slow page</a> <a href="/echo?linked">Fast page</a>'
  },
})
const getHeldUrl = (name) => site.url(`/held?${name}`)

async function waitForRequest(name, index = 0) {
  await waitUntil(`request ${index} for ${name} arrives`, () => heldResponses[name]?.[index])
  return heldResponses[name][index]
}

/** Returns after the server has started the calls that were sent before. */
const waitForEarlierCalls = (client) => client.fetch({ url: site.url('/echo?barrier') })

test('100 simultaneous calls for 10 URLs make 10 loads', async (t) => {
  const client = await connectClient(t, { set: ['limits.parallel=11'] })
  const names = Array.from({ length: 100 }, (_, index) => `many${index % 10}`)
  const calls = names.map((name) => client.fetch({ url: getHeldUrl(name) }))
  await waitForEarlierCalls(client)
  for (const name of new Set(names)) servePlainText(name)((await waitForRequest(name)).setHeader('cache-control', 'no-store'))
  const texts = (await Promise.all(calls)).map(getResultText)
  assert.deepEqual(texts.map(extractEnvelopeBody), names)
  assert.equal(new Set(texts.map((text) => text.match(CANARY_PATTERN)[0])).size, 100)
  assert.equal(site.requests.filter((url) => url.includes('many')).length, 10)
})

test('a shared load continues after its first caller cancels', async (t) => {
  const [client, controller, url] = [await connectClient(t), new AbortController(), getHeldUrl('cancel')]
  const first = client.fetch({ url }, { signal: controller.signal })
  const response = await waitForRequest('cancel')
  const second = client.fetch({ url })
  await waitForEarlierCalls(client)
  controller.abort()
  await assert.rejects(first)
  await waitForEarlierCalls(client)
  servePlainText('The text.')(response)
  assert.equal(extractEnvelopeBody(getResultText(await second)), 'The text.')
  assert.equal(heldResponses.cancel.length, 1)
})

test('a shared load ends after all its callers cancel', async (t) => {
  const [client, controller] = [await connectClient(t, { set: ['mcp.spares=0'] }), new AbortController()]
  const calls = [1, 2].map(() => client.fetch({ url: site.url('/hang') }, { signal: controller.signal }))
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  controller.abort()
  await Promise.allSettled(calls)
  await waitUntil('the sandbox ends', () => site.hangingCount === 0 && listBrowserPids(client.pid).length === 0)
})

test('an error reaches every caller of a shared load', async (t) => {
  const [client, url] = [await connectClient(t), getHeldUrl('error')]
  const calls = [1, 2, 3].map(() => client.fetch({ url }))
  await waitForEarlierCalls(client)
  ;(await waitForRequest('error')).writeHead(302, { location: 'http://127.0.0.2/' }).end()
  for (const result of await Promise.all(calls)) assert.equal(result.structuredContent.error.code, 'blocked_url')
})

test('an error is not cached', async (t) => {
  const [client, url] = [await connectClient(t), getHeldUrl('retry')]
  const failingCall = client.fetch({ url })
  ;(await waitForRequest('retry')).writeHead(302, { location: 'http://127.0.0.2/' }).end()
  assert((await failingCall).isError)
  const retry = client.fetch({ url })
  servePlainText('Recovered.')(await waitForRequest('retry', 1))
  assert.equal(extractEnvelopeBody(getResultText(await retry)), 'Recovered.')
})

test('noCache starts its own load, which an older load does not overwrite', async (t) => {
  const [client, url] = [await connectClient(t), getHeldUrl('reload')]
  const olderCall = client.fetch({ url })
  const olderResponse = await waitForRequest('reload')
  const newerCall = client.fetch({ url, noCache: true })
  servePlainText('New.')(await waitForRequest('reload', 1))
  await newerCall
  servePlainText('Old.')(olderResponse)
  const results = [await olderCall, await newerCall, await client.fetch({ url })]
  assert.deepEqual(results.map(getResultText).map(extractEnvelopeBody), ['Old.', 'New.', 'New.'])
})

test('a call does not inherit the shorter timeout of the load that it joined', async (t) => {
  const [client, url] = [await connectClient(t), getHeldUrl('short')]
  const shortCall = client.callWithMeta('web_fetch', { url }, { timeoutMs: 15_000 })
  await waitForRequest('short')
  const longCall = client.fetch({ url })
  assert.equal((await shortCall).structuredContent.error.code, 'timeout')
  servePlainText('The text.')(await waitForRequest('short', 1))
  assert.equal(extractEnvelopeBody(getResultText(await longCall)), 'The text.')
})

test('a call keeps its own timeout beside a longer load', async (t) => {
  const [client, url] = [await connectClient(t), getHeldUrl('long')]
  const longCall = client.fetch({ url })
  const response = await waitForRequest('long')
  assert.match(getResultText(await client.callWithMeta('web_fetch', { url }, { timeoutMs: 1000 })), /timeout of 1 s.*\[timeout\]/)
  servePlainText('The text.')(response)
  assert.equal(extractEnvelopeBody(getResultText(await longCall)), 'The text.')
})

test('at mcp.call_seconds a call reports each URL as finished or not read', async (t) => {
  const client = await connectClient(t, { set: ['mcp.call_seconds=15', 'mcp.spares=0', 'limits.parallel=2'] })
  const urls = [site.url('/echo?fast'), ...Array.from({ length: 8 }, (_, index) => site.url(`/hang?${index}`))]
  const { content, isError } = await client.fetch({ urls })
  assert(!isError)
  assert.equal(extractEnvelopeBody(content[0].text), 'Text fast.')
  for (const [index, url] of urls.entries().drop(1)) {
    assert(content[index].text.startsWith(`${url}: not read`), content[index].text)
    assert.match(content[index].text, /request this URL again/)
  }
  await waitUntil('the sandboxes end', () => site.hangingCount === 0 && listBrowserPids(client.pid).length === 0)
})

test('a search ends at mcp.call_seconds', async (t) => {
  const set = ['mcp.call_seconds=1', 'search.timeout_seconds=250', 'search.engines=searxng']
  const stalledEngine = await startSite({ '/search': () => new Promise(() => {}) })
  const client = await connectClient(t, { set: [...set, `endpoints.searxng=${stalledEngine.origin}`] })
  assert.match(getResultText(await client.call('web_search', { query: 'tides' })), /timeout of 1 s.*\[timeout\]/)
})

test('a crawl that times out returns the pages behind a stalled one', async (t) => {
  const client = await connectClient(t, { set: ['mcp.crawl_seconds=15'] })
  const text = getResultText(await client.call('web_crawl', { url: site.url('/index') }))
  assert.match(text, /1 more found but not read[^]*The crawl timed out[^]*The index[^]*Text linked/)
})

test('repeating a crawl that timed out reuses its no-store pages', async (t) => {
  const [client, url] = [await connectClient(t), site.url('/index?repeat')]
  await client.callWithMeta('web_crawl', { url }, { timeoutMs: 10_000 })
  const repeated = await client.callWithMeta('web_crawl', { url }, { timeoutMs: 1000 })
  assert.equal(repeated.structuredContent.cached, true)
  assert.equal(site.countRequests('/index?repeat'), 1)
})

test('repeating a crawl that timed out reloads its error pages', async (t) => {
  const origin = await startSite({
    '/': '<p>The index. <a href="/busy">Busy</a> <a href="/hang">Stalled</a>',
    '/busy': (response) => void response.writeHead(503, { 'content-type': 'text/plain' }).end('Come back later.'),
  })
  const client = await connectClient(t, { set: ['mcp.crawl_seconds=10'] })
  await client.call('web_crawl', { url: origin.url('/') })
  const firstHitCount = origin.countRequests('/busy')
  await client.call('web_crawl', { url: origin.url('/') })
  assert(firstHitCount > 0 && origin.countRequests('/busy') > firstHitCount)
  assert.equal(origin.countRequests('/'), 1)
})

test('a crawl reports a sitemap timeout', async (t) => {
  const origin = await startSite({ '/': '<p>The index.', '/sitemap.xml': () => undefined })
  const client = await connectClient(t, { set: ['mcp.crawl_seconds=10'] })
  const result = await client.call('web_crawl', { url: origin.url('/'), sitemap: true })
  assert.match(getResultText(result), /a sitemap timed out/)
  assert.doesNotMatch(getResultText(result), /no sitemap found/)
  assert.equal(result.structuredContent.partial, true)
})

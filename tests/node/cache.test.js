import {
  CANARY_PATTERN,
  connectClient,
  extractEnvelopeBody,
  getResultText,
  servePlainText,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { test } from 'node:test'

let visitCount = 0
let voteCount = 0
const FILLER = '<h2>Details</h2><p>The tide rises and falls twice a day.</p>'.repeat(5)
const site = await startSite({
  '/count': () => `<p>Visit ${++visitCount}.</p><p id=other>Other text.</p>`,
  '/header': (response, url) => {
    response.setHeader('cache-control', url.searchParams.getAll('value'))
    if (url.searchParams.has('text')) response.setHeader('content-type', 'text/plain')
    return `<p>The first paragraph.</p>${FILLER}<p>Visit ${++visitCount}.</p>`
  },
  '/poll': () => `<button onclick="fetch('/vote', { method: 'POST' }).then(async (r) => (out.innerHTML = await r.text()))">Vote</button>
    <p>Votes so far: ${voteCount}.</p>${FILLER}<p id=out>`,
  '/vote': () => `<b>Vote ${++voteCount} stored.</b>`,
  '/index': '<p>The index. <a href="/count">Counter</a>',
  '/big': servePlainText('word '.repeat(80_000)),
  '/busy': (response) => response.writeHead(503).end('<p>Come back later, please.'),
  '/broken': (response) => void response.socket.destroy(),
  '/endless': (response) => void response.write(`<p>The beginning.${' '.repeat(4096)}<p>`),
})

/** Makes `calls` sequentially, and returns whether each reached the site. */
async function detectLoads(client, calls) {
  const wasLoaded = []
  for (const [path, args] of calls) {
    const requestCountBefore = site.countRequests(path)
    await client.fetch({ url: site.url(path), ...args })
    wasLoaded.push(site.countRequests(path) > requestCountBefore)
  }
  return wasLoaded
}

test('a cache hit has a new canary', async (t) => {
  const client = await connectClient(t)
  const fetchText = async () => getResultText(await client.fetch({ url: site.url('/count') }))
  const [first, cached] = [await fetchText(), await fetchText()]
  assert.equal(extractEnvelopeBody(cached), extractEnvelopeBody(first))
  assert.notEqual(cached.match(CANARY_PATTERN)[0], first.match(CANARY_PATTERN)[0])
})

test('noCache replaces the cached page', async (t) => {
  const client = await connectClient(t)
  const fetchText = async (args) => getResultText(await client.fetch({ url: site.url('/count'), ...args }))
  const [first, cached, fresh, cachedAgain] = [await fetchText(), await fetchText(), await fetchText({ noCache: true }), await fetchText()]
  assert.deepEqual([extractEnvelopeBody(cached), extractEnvelopeBody(cachedAgain)], [extractEnvelopeBody(first), extractEnvelopeBody(fresh)])
  assert.notEqual(extractEnvelopeBody(fresh), extractEnvelopeBody(first))
})

test('the cache key includes only the arguments that change the load', async (t) => {
  const keyArguments = [{}, { mode: 'full' }, { selector: '#other' }, { waitFor: 'p' }, { expand: true }, { screenshot: true }]
  const views = [{ offset: 2 }, { maxChars: 5 }, { outline: true }, { find: 'Other' }]
  const wasLoaded = await detectLoads(await connectClient(t), [...keyArguments, ...views].map((args) => ['/count', args]))
  assert.deepEqual(wasLoaded, [...keyArguments.map(() => true), ...views.map(() => false)])
})

test('failures and error pages are not cached', async (t) => {
  const calls = ['/missing', '/busy', '/broken'].flatMap((path) => [[path], [path]])
  assert.deepEqual(await detectLoads(await connectClient(t), calls), calls.map(() => true))
})

test('a partial load is not cached', async (t) => {
  const client = await connectClient(t, { set: ['limits.page_seconds=6'] })
  const isPartial = async () => (await client.fetch({ url: site.url('/endless') })).structuredContent.partial
  await waitUntil('a result is partial', isPartial)
  const requestCountBefore = site.countRequests('/endless')
  await waitUntil('a second result is partial', isPartial)
  assert(site.countRequests('/endless') > requestCountBefore)
})

test('a full cache evicts the least recently used page', async (t) => {
  const client = await connectClient(t, { set: ['cache.size_mb=1'] })
  const wasLoaded = await detectLoads(client, [...'abacab'].map((name) => [`/big?${name}`]))
  assert.deepEqual(wasLoaded, [true, true, false, true, false, true])
})

test('a page expires after cache.keep_seconds', async (t) => {
  const client = await connectClient(t, { set: ['cache.keep_seconds=0.3'] })
  await detectLoads(client, [['/count']])
  await waitUntil('the page is reloaded', async () => (await detectLoads(client, [['/count']]))[0])
})

const buildHeaderPath = (...values) => `/header?${new URLSearchParams(values.map((value) => ['value', value]))}`
const VOTE_ARGUMENTS = { url: site.url('/poll'), actions: [{ type: 'click', selector: 'button' }, { type: 'wait', selector: '#out b' }] }

test('a cache hit has cached: true and a notice with its age', async (t) => {
  const client = await connectClient(t)
  const fetchPage = () => client.fetch({ url: site.url('/count') })
  const miss = await fetchPage()
  assert.equal(miss.structuredContent.cached, false)
  assert.doesNotMatch(getResultText(miss), /cached/)
  assert.equal((await fetchPage()).structuredContent.cached, true)
  await waitUntil('the age increases', async () => /^This is a cached copy, loaded [1-9]\d* s ago/.test(getResultText(await fetchPage())))
})

test('a crawl marks its cached pages', async (t) => {
  const client = await connectClient(t, { set: ['mcp.crawl_seconds=250'] })
  await client.fetch({ url: site.url('/count') })
  const mixed = await client.call('web_crawl', { url: site.url('/index') })
  assert.equal(mixed.structuredContent.cached, true)
  assert.match(getResultText(mixed), /cached copies: 1, the oldest loaded \d+ s ago[^]*\/index>\n\n[^]*\/count>\nCached \d+ s ago/)
})

test('noCache reloads the cached pages of a crawl', async (t) => {
  const client = await connectClient(t, { set: ['mcp.crawl_seconds=250'] })
  await client.call('web_crawl', { url: site.url('/index') })
  const reloaded = await client.call('web_crawl', { url: site.url('/index'), noCache: true })
  assert.equal(reloaded.structuredContent.cached, false)
  assert.doesNotMatch(getResultText(reloaded), /cached/i)
})

test('Cache-Control decides whether a page or a download is reused', async (t) => {
  const client = await connectClient(t)
  const cases = [
    [buildHeaderPath('no-store'), true],
    [`${buildHeaderPath('no-store')}&text`, true],
    [buildHeaderPath('public', 'No-Cache'), true],
    [buildHeaderPath('max-age=0, must-revalidate'), true],
    [buildHeaderPath('private, max-age=3600'), false],
  ]
  for (const [path, expected] of cases) assert.deepEqual(await detectLoads(client, [[path], [path]]), [true, expected], path)
})

test('a page is reloaded after its max-age', async (t) => {
  const [client, path] = [await connectClient(t), buildHeaderPath('max-age=1')]
  await detectLoads(client, [[path]])
  await waitUntil('the page is reloaded', async () => (await detectLoads(client, [[path]]))[0])
})

test('an offset into a no-store page reads the copy of the first part', async (t) => {
  const [client, url] = [await connectClient(t), site.url(buildHeaderPath('no-store'))]
  const { nextOffset: offset } = (await client.fetch({ url, maxChars: 30 })).structuredContent
  const expected = visitCount
  const secondPart = await client.fetch({ url, offset })
  assert.match(getResultText(secondPart), new RegExp(`^This is a cached copy[^]*Visit ${expected}\\.`))
})

test('an offset into a replaced copy has a notice', async (t) => {
  const [client, url] = [await connectClient(t), site.url(buildHeaderPath('no-store'))]
  for (const maxChars of [30, 30]) await client.fetch({ url, maxChars })
  assert.match(getResultText(await client.fetch({ url, offset: 20 })), /replaced one with different text/)
})

test('an offset with no cached copy has a notice', async (t) => {
  const client = await connectClient(t)
  const fetchPart = async () => getResultText(await client.fetch({ url: site.url('/count'), offset: 2 }))
  assert.match(await fetchPart(), /from a new load/)
  assert.doesNotMatch(await fetchPart(), /from a new load/)
})

test('a screenshot call has a cache entry separate from that of a text-only call', async (t) => {
  const views = [{ screenshot: true }, {}, { screenshot: true, fullPage: false }, {}, { screenshot: true }]
  assert.deepEqual(await detectLoads(await connectClient(t), views.map((args) => ['/count', args])), [true, true, true, false, false])
})

test('a repeated call performs its actions again', async (t) => {
  for (const view of [{}, { find: 'stored' }, { offset: 0 }]) {
    const client = await connectClient(t)
    for (let round = 0; round < 2; round++) {
      const expected = voteCount + 1
      assert.match(getResultText(await client.fetch({ ...VOTE_ARGUMENTS, ...view })), new RegExp(`Vote ${expected} stored`))
    }
    await client.close()
  }
})

test('simultaneous calls each perform their actions', async (t) => {
  const [client, expected] = [await connectClient(t), voteCount + 2]
  await Promise.all([client.fetch(VOTE_ARGUMENTS), client.fetch(VOTE_ARGUMENTS)])
  assert.equal(voteCount, expected)
})

test('another view of a result with actions does not repeat them', async (t) => {
  const client = await connectClient(t)
  await client.fetch({ ...VOTE_ARGUMENTS, maxChars: 20, screenshot: true })
  const expected = voteCount
  for (const view of [{ offset: 20 }, { offset: 20 }, { find: 'stored' }, { outline: true }, { offset: 0 }, { maxChars: 9000 }]) {
    assert.match(getResultText(await client.fetch({ ...VOTE_ARGUMENTS, ...view })), /They were not repeated/)
  }
  assert.equal(voteCount, expected)
})

test('an offset with actions and no stored result fails without acting, unless noCache is set', async (t) => {
  const [client, countBefore] = [await connectClient(t), voteCount]
  assert.match(getResultText(await client.fetch({ ...VOTE_ARGUMENTS, offset: 5 })), /nothing was sent.*\[invalid_argument\]/)
  assert.equal(voteCount, countBefore)
  assert.match(getResultText(await client.fetch({ ...VOTE_ARGUMENTS, offset: 5, noCache: true })), /actions were performed/)
  assert.equal(voteCount, countBefore + 1)
})

test('actions invalidate the cached pages of their host only', async (t) => {
  const client = await connectClient(t, { set: ['network.allow_private=["127.0.0.1", "localhost"]'] })
  const urls = [VOTE_ARGUMENTS.url, site.url('/count').replace('127.0.0.1', 'localhost')]
  await client.fetch({ urls })
  await client.fetch(VOTE_ARGUMENTS)
  const { results } = (await client.fetch({ urls })).structuredContent
  assert.deepEqual(results.map(({ cached }) => cached), [false, true])
  assert.match(results[0].body.content, new RegExp(`Votes so far: ${voteCount}\\.`))
})

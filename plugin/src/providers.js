// Registers fumehood as the provider of DSH's built-in web_fetch and web_search.

import { MAX_RESPONSE_BYTES } from './web-client.js'

/** @import { CallContext, Context, ToolResponse, ContentResult } from './types.js' */
/** @import { Settings } from './settings.js' */
/** @import { WebClient } from './web-client.js' */

/** DSH times out at 30 s. A page still loading after `PAGE_TIMEOUT_MS` is returned as a partial result. */
const PAGE_TIMEOUT_MS = 22_000
const PROVIDER_TIMEOUT_MS = 28_500
/** DSH joins the results of up to four queries into one response. */
const MAX_QUERY_RESPONSE_BYTES = MAX_RESPONSE_BYTES / 4

/**
 * @param {Context} ctx
 * @param {Settings} settings
 * @param {WebClient} webClient
 */
export function registerProviders(ctx, settings, webClient) {
  /**
   * @param {AbortSignal | undefined} signal
   * @param {(caller: CallContext) => Promise<ToolResponse>} call
   */
  async function callWithTimeout(signal, call) {
    const timeoutController = new AbortController()
    const timeoutError = new Error('fumehood exceeded the 30 s timeout of this tool; web_read has a longer one. [timeout]')
    const timer = setTimeout(() => timeoutController.abort(timeoutError), PROVIDER_TIMEOUT_MS)
    const caller = {
      agent: ctx.get('agents')?.currentInitiator(),
      signal: AbortSignal.any([timeoutController.signal, signal ?? []].flat()),
    }
    return /** @type {ContentResult} */ (await call(caller).finally(() => clearTimeout(timer)))
  }

  // Always available: when fumehood is missing, the call itself says how to install it.
  const provider = { id: 'fumehood', available: () => true }

  ctx.web.registerFetchProvider({
    ...provider,
    async fetch({ url }, signal) {
      const page = await callWithTimeout(signal, (caller) =>
        webClient.callWithCharLimit('web_fetch', { url }, caller, { timeoutMs: PAGE_TIMEOUT_MS }),
      )
      const toolName = settings.tools ? 'web_read' : 'web_fetch_safe'
      const pagingHint = page.truncated ? `This tool has no offset: read on with ${toolName}.\n` : ''
      const reloadHint = page.cached ? `This tool has no noCache: reload with ${toolName}.\n` : ''
      const body = { kind: 'text', content: pagingHint + reloadHint + page.body.content }
      return { url: page.url, statusCode: page.statusCode, body, truncated: page.truncated, cached: page.cached }
    },
  })

  ctx.web.registerSearchProvider({
    ...provider,
    async search({ query }, signal) {
      const limits = { maxBytes: MAX_QUERY_RESPONSE_BYTES, timeoutMs: PAGE_TIMEOUT_MS }
      const searchResult = await callWithTimeout(signal, (caller) => webClient.callTool('web_search', { query }, caller, limits))
      // DSH prints `sources` unescaped and outside our delimiters, so only `content` carries the results.
      return { content: searchResult.body.content, sources: [], truncated: false }
    },
  })
}

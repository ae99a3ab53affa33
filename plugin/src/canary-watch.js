// Detects canaries in a model's output. This module depends on neither DSH nor the fumehood binary.

/** @import { SessionEvent } from './types.js' */
/** @typedef {{ canary: string, where: 'reply' | 'arguments', event: SessionEvent }} Leak */

const CANARY_PATTERN = /SANDBOX-CANARY-[0-9a-f][0-9a-f-]{7,}/g
/** This many hex digits cannot occur by chance, so they match even without the prefix. */
const MIN_UNIQUE_DIGITS = 20
const MAX_CANARIES = 10_000
/** The maximum number of nested encodings that are decoded. */
const MAX_DECODE_DEPTH = 3

export class CanaryWatch {
  /** @type {Map<string, { needle: string, reported: boolean }>} */
  #canaries = new Map()
  /** @type {Set<(leak: Leak) => void>} */
  #listeners = new Set()

  /** @param {{ onLeak?: (leak: Leak) => void }} [options] */
  constructor({ onLeak } = {}) {
    if (onLeak) this.onLeak(onLeak)
  }

  /**
   * Calls `listener` once for each canary that is echoed. Returns a function that removes `listener`.
   * @param {(leak: Leak) => void} listener
   */
  onLeak(listener) {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  /** @param {string} canary */
  add(canary) {
    if (this.#canaries.has(canary)) return
    const digits = normalizeText(canary.replace('SANDBOX-CANARY-', ''))
    this.#canaries.set(canary, { needle: digits.length >= MIN_UNIQUE_DIGITS ? digits : normalizeText(canary), reported: false })
    const [oldest] = this.#canaries.keys()
    if (this.#canaries.size > MAX_CANARIES) this.#canaries.delete(oldest)
  }

  /**
   * Returns the known canaries in any string of `value`: plain, or URL-, hex- or base64-encoded.
   * @param {unknown} value
   */
  find(value) {
    if (this.#canaries.size === 0) return []
    const text = listDecodings(collectStrings(value).join('\n'), MAX_DECODE_DEPTH).map(normalizeText).join(' ')
    // Canaries are mostly digits, so only long runs of hex digits need to be searched.
    const hexRuns = text.match(/(?:sandboxcanary)?[0-9a-f]{8,}/g)?.join(' ') ?? ''
    const containsNeedle = (/** @type {string} */ needle) => (/^[0-9a-f]+$/.test(needle) ? hexRuns : text).includes(needle)
    return [...this.#canaries].filter(([, { needle }]) => containsNeedle(needle)).map(([canary]) => canary)
  }

  /**
   * Registers the canaries in a tool result, or searches an assistant message for known ones.
   * @param {SessionEvent} event
   * @returns {Leak[]} the leaks that had not been reported before
   */
  observeEvent(event) {
    const content = event.data?.message?.content ?? []
    if (event.type === 'tool/result') {
      for (const canary of collectStrings(content).join('\n').match(CANARY_PATTERN) ?? []) this.add(canary)
    }
    if (event.type !== 'assistant/message') return []
    const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : content
    // A model that reasons "I must not repeat this token" has obeyed, so reasoning does not count.
    const replyTexts = blocks.filter(({ type }) => type === 'text').map(({ text }) => text)
    const callArguments = blocks.filter(({ type }) => type === 'tool-call').map((call) => parseIfJson(call.arguments))
    return [...this.#reportLeaks(replyTexts, 'reply', event), ...this.#reportLeaks(callArguments, 'arguments', event)]
  }

  /**
   * Observes every past event of `session`, which is a DSH session or a list of its events.
   * @param {Iterable<SessionEvent> | { snapshotEvents?(): Iterable<SessionEvent> }} session
   */
  observeSession(session) {
    const events = Symbol.iterator in session ? session : (session.snapshotEvents?.() ?? [])
    return [...events].flatMap((event) => this.observeEvent(event))
  }

  /**
   * @param {unknown} value
   * @param {Leak['where']} where
   * @param {SessionEvent} event
   */
  #reportLeaks(value, where, event) {
    return this.find(value).flatMap((canary) => {
      const entry = this.#canaries.get(canary)
      if (!entry || entry.reported) return []
      entry.reported = true
      for (const listener of this.#listeners) listener({ canary, where, event })
      return [{ canary, where, event }]
    })
  }
}

/**
 * Lowercases `text` and removes non-alphanumeric characters, so that separators cannot hide a canary.
 * @param {string} text
 */
function normalizeText(text) {
  return text.replace(/[^0-9A-Za-z]+/g, '').toLowerCase()
}

/**
 * @param {unknown} value
 * @returns {string[]} the strings in `value`, then its property names
 */
function collectStrings(value) {
  if (typeof value === 'string') return [value]
  if (typeof value !== 'object' || value === null) return []
  return [...Object.values(value).flatMap(collectStrings), ...(Array.isArray(value) ? [] : Object.keys(value))]
}

/**
 * @param {unknown} json
 * @returns {unknown}
 */
function parseIfJson(json) {
  try {
    return typeof json === 'string' ? JSON.parse(json) : json
  } catch {
    return json
  }
}

/**
 * Returns `text` and its URL, hex and base64 decodings at every group alignment, up to `depth` levels.
 * @param {string} text
 * @param {number} depth
 * @returns {string[]}
 */
function listDecodings(text, depth) {
  if (depth === 0 || text === '') return [text]
  const unescaped = text.replace(/%([0-9a-f]{2})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)))
  const hex = text.replace(/0x|[^0-9a-f]/gi, '')
  const base64 = text.replace(/\\[nr]|[^\w+/-]/g, '')
  const decoded = [
    ...(unescaped === text ? [] : [unescaped]),
    ...[0, 1].map((offset) => extractPrintableText(Buffer.from(hex.slice(offset), 'hex'))),
    ...[0, 1, 2, 3].map((offset) => extractPrintableText(Buffer.from(base64.slice(offset), 'base64'))),
  ]
  return [text, ...decoded.flatMap((decodedText) => listDecodings(decodedText, depth - 1))]
}

/**
 * Returns the printable ASCII runs in `bytes`. Other bytes come from a wrong encoding or alignment.
 * @param {Buffer} bytes
 */
function extractPrintableText(bytes) {
  return bytes.toString('latin1').match(/[\t\n\r -~]{8,}/g)?.join(' ') ?? ''
}

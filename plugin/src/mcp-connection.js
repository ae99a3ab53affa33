// MCP over the standard input and output of one child process.

import { spawn } from 'node:child_process'
import { homedir } from 'node:os'
import { createInterface } from 'node:readline'

/** @import { Socket } from 'node:net' */
/** @import { Json } from './types.js' */
/** @typedef {{ resolve(result: unknown): void, reject(error: unknown): void }} PendingRequest */

const INSTALL_HINT =
  'Install fumehood on Linux with `scripts/setup` from its repository, and check it with `fumehood doctor`. ' +
  "On macOS or Windows, point this plugin's `command` setting at it through WSL, a container or ssh. " +
  'Tell the user this; do not read the page another way.'
/** The exit status of a shell, and so of ssh and containers, when the program does not exist. */
const EXIT_COMMAND_NOT_FOUND = 127
const PING_TIMEOUT_MS = 10_000
const MAX_STDERR_CHARS = 600

export class McpConnection {
  /** @type {Map<number, PendingRequest>} */
  #pendingRequests = new Map()
  #lastId = 0
  #stderrTail = ''
  #isClosing = false
  #child
  #initialized
  /** @type {Error | undefined} The reason that the child exited or failed to start. */
  failure

  /**
   * @param {string[]} command
   * @param {Record<string, string>} env
   */
  constructor([program, ...args], env) {
    // `cwd` is not the workspace, where an injected page could have had a file named `program` written.
    const child = (this.#child = spawn(program, args, { env, cwd: homedir(), windowsHide: true }))
    child.on('error', (error) => {
      this.#failPendingRequests(`\`${program}\` could not be started (${error.message}). ${INSTALL_HINT}`)
    })
    child.on('close', (status, signal) => {
      const remedy = status === EXIT_COMMAND_NOT_FOUND ? INSTALL_HINT : 'The next call starts it again.'
      this.#failPendingRequests(`fumehood exited (${signal ?? `status ${status}`}). ${this.#stderrTail.trim()} ${remedy}`)
    })
    // A broken pipe is followed by `close`. If file descriptors are exhausted, `child.stdio` is unset.
    for (const pipe of child.stdio ?? []) pipe?.on('error', () => {})
    if (child.stdout) {
      createInterface({ input: child.stdout })
        .on('line', (line) => this.#handleLine(line))
        .on('error', () => {})
      child.stderr.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
        this.#stderrTail = (this.#stderrTail + text).slice(-MAX_STDERR_CHARS)
        console.error(text.trimEnd())
      })
    }
    const clientInfo = { name: 'dsh-fumehood', version: '1' }
    const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo }
    this.#initialized = this.#sendInternalRequest('initialize', params).then(
      () => this.#sendMessage({ method: 'notifications/initialized' }),
      () => {},
    )
    this.#updateIdleState()
  }

  /**
   * @param {string} method
   * @param {Json} params
   * @param {AbortSignal} [signal] cancels the request, and with it the page's sandbox
   * @returns {Promise<unknown>}
   */
  async request(method, params, signal) {
    signal?.throwIfAborted()
    const id = ++this.#lastId
    const cancel = () => {
      this.#pendingRequests.get(id)?.reject(signal?.reason)
      this.#sendMessage({ method: 'notifications/cancelled', params: { requestId: id } })
      this.#killIfUnresponsive()
    }
    signal?.addEventListener('abort', cancel)
    const response = this.#waitForResponse(id)
    void this.#initialized.then(() => this.#pendingRequests.has(id) && this.#sendMessage({ id, method, params }))
    this.#updateIdleState()
    try {
      return await response
    } finally {
      signal?.removeEventListener('abort', cancel)
    }
  }

  /** Closes the child's standard input once no call is pending, which makes the child exit. */
  closeWhenIdle() {
    this.#isClosing = true
    this.#updateIdleState()
  }

  /**
   * @param {string} method
   * @param {Json} params
   */
  #sendInternalRequest(method, params) {
    const id = -++this.#lastId
    this.#sendMessage({ id, method, params })
    return this.#waitForResponse(id)
  }

  /** @param {number} id */
  #waitForResponse(id) {
    return new Promise((resolve, reject) => {
      if (this.failure) reject(this.failure)
      else this.#pendingRequests.set(id, { resolve, reject })
    }).finally(() => {
      this.#pendingRequests.delete(id)
      this.#updateIdleState()
    })
  }

  /** Only a caller's request, which has a positive id, may keep the host from exiting. */
  #updateIdleState() {
    const isBusy = [...this.#pendingRequests.keys()].some((id) => id > 0)
    for (const handle of [this.#child, .../** @type {Socket[]} */ (/** @type {unknown} */ (this.#child.stdio ?? []))]) {
      if (isBusy) handle?.ref()
      else handle?.unref()
    }
    if (this.#isClosing && !isBusy) this.#child.stdin?.end()
  }

  #killIfUnresponsive() {
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), PING_TIMEOUT_MS).unref()
    const cancelKill = () => clearTimeout(timer)
    this.#sendInternalRequest('ping', {}).then(cancelKill, cancelKill)
  }

  /** @param {Json} message */
  #sendMessage(message) {
    // The server rejects a message that has an unpaired surrogate.
    const replaceLoneSurrogates = (/** @type {string} */ _, /** @type {unknown} */ value) =>
      typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value
    this.#child.stdin?.write(`${JSON.stringify({ jsonrpc: '2.0', ...message }, replaceLoneSurrogates)}\n`)
  }

  /** @param {string} line */
  #handleLine(line) {
    try {
      const { id, result, error } = JSON.parse(line)
      if (error) this.#pendingRequests.get(id)?.reject(new Error(error.message))
      else if (result) this.#pendingRequests.get(id)?.resolve(result)
    } catch {
      // `line` is not JSON-RPC: a remote host's login script may print a banner.
    }
  }

  /** @param {string} message */
  #failPendingRequests(message) {
    this.failure ??= new Error(message)
    for (const { reject } of this.#pendingRequests.values()) reject(this.failure)
  }
}

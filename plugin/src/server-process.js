// Manages the long-lived fumehood process, and restarts it after it exits or its API keys change.

import { McpConnection } from './mcp-connection.js'
import { buildEnvironment } from './environment.js'

/** @import { Context, Json } from './types.js' */
/** @import { Settings } from './settings.js' */

const KEY_REFRESH_INTERVAL_MS = 5_000
const DISABLED_MESSAGE = 'The fumehood plugin is turned off (`enabled: false`). Remove it to get the stock web tools back.'

export class ServerProcess {
  #ctx
  #settings
  #unavailableReason
  /** @type {{ connection: McpConnection, env: string } | undefined} */
  #current
  #keysCheckedAt = -Infinity

  /**
   * @param {Context} ctx
   * @param {Settings} settings
   */
  constructor(ctx, settings) {
    this.#ctx = ctx
    this.#settings = settings
    this.#unavailableReason = settings.enabled ? settings.validationError : DISABLED_MESSAGE
  }

  /** Starts the process ahead of the first call. That call reports a failure to start. */
  prestart() {
    this.#getConnection().then(
      // The credentials service may load after this plugin.
      () => (this.#keysCheckedAt = -Infinity),
      () => {},
    )
  }

  /**
   * @param {string} method
   * @param {Json} params
   * @param {AbortSignal} [signal]
   */
  async request(method, params, signal) {
    return (await this.#getConnection()).request(method, params, signal)
  }

  /**
   * Writes `event` to the audit log, without waiting for the response.
   * @param {'canary' | 'finding' | 'refusal'} event
   * @param {string} url or the name of a tool
   * @param {string} detail
   */
  recordAuditEvent(event, url, detail) {
    this.request('fumehood/record', { event, url, detail }).catch(() => {})
  }

  close() {
    this.#unavailableReason = 'The fumehood plugin has been unloaded.'
    this.#current?.connection.closeWhenIdle()
  }

  async #getConnection() {
    const isAlive = () => this.#current !== undefined && !this.#current.connection.failure
    const isFresh = isAlive() && performance.now() - this.#keysCheckedAt < KEY_REFRESH_INTERVAL_MS
    const env = isFresh ? undefined : await buildEnvironment(this.#ctx, this.#settings)
    if (this.#unavailableReason) throw new Error(this.#unavailableReason)
    if (env) {
      this.#keysCheckedAt = performance.now()
      if (!isAlive() || this.#current?.env !== JSON.stringify(env)) {
        this.#current?.connection.closeWhenIdle()
        this.#current = { connection: new McpConnection(this.#settings.argv, env), env: JSON.stringify(env) }
      }
    }
    return /** @type {{ connection: McpConnection }} */ (this.#current).connection
  }
}

// Sends messages to the calling agent's model.

import { randomUUID } from 'node:crypto'

/** @import { CallContext, Context, Message } from './types.js' */

/**
 * @param {string} text
 * @param {string} summary
 * @returns {Message}
 */
export function createMessage(text, summary) {
  const source = /** @type {const} */ ({ kind: 'fumehood', form: 'notice', summary })
  return { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
}

/**
 * Queries the model with no tools and no history, so that an injected page can neither act nor exfiltrate.
 * @param {Context} ctx
 * @param {CallContext} caller
 * @param {{ system: string, text: string, maxTokens: number, model?: string }} question
 */
export async function queryModel(ctx, { agent, signal }, { system, text, maxTokens, model }) {
  const [llm, agentRoute] = [ctx.get('llm'), agent?.session.requestHeader()?.config ?? agent?.options]
  if (!llm || !agentRoute?.provider) throw new Error('no model provider is available for `mode` "answer"; use "readable"')
  const route = { provider: agentRoute.provider, model: model?.replace(`${agentRoute.provider}/`, '') || agentRoute.model }
  const messages = [createMessage(text, 'web content')]
  let answer = ''
  for await (const chunk of llm.stream({ ...route, system, messages, maxTokens, reasoningEffort: 'off', signal })) {
    if (chunk.type === 'text-delta') answer += chunk.text
    if (chunk.type === 'finish' && chunk.reason?.failure) {
      throw new Error(`the model ${route.model} gave no answer: ${chunk.reason.failure.message}`.slice(0, 500))
    }
  }
  signal?.throwIfAborted()
  return answer.trim()
}

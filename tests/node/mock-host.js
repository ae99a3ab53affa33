// A minimal mock of DSH that can load the plugin.

import { apply } from '../../plugin/src/index.js'

export function loadPlugin(config, services = {}) {
  const agent = { session: { id: 'a', requestHeader: () => ({ config: { provider: 'p', model: 'm' } }) } }
  const host = { tools: {}, run: (name, args, signal) => host.tools[name].execute(args, { agent, signal }) }
  const ctx = {
    get: (name) => services[name],
    on() {},
    effect: (start) => (host.unload = start()),
    systemPrompt: { section() {} },
    tools: { register: (tool) => (host.tools[tool.name] = tool), guard: (guard) => (host.guard = guard) },
    web: {
      registerFetchProvider: ({ fetch }) => (host.fetch = fetch),
      registerSearchProvider: ({ search }) => (host.search = search),
    },
  }
  apply(ctx, config)
  return host
}

// Builds the child's environment from an allowlist. The model's API key is never included.

import { homedir } from 'node:os'
import { delimiter, join } from 'node:path'

/** @import { Context } from './types.js' */

/** The environment variables that fumehood reads API keys from. */
export const KEY_VARIABLES = `
  BOCHA_API_KEY BRAVE_API_KEY BRAVE_SEARCH_API_KEY BRIGHTDATA_API_KEY BRIGHTDATA_SERP_ZONE EXA_API_KEY
  FIRECRAWL_API_KEY GH_TOKEN GITHUB_TOKEN JINA_API_KEY KAGI_API_KEY MOJEEK_API_KEY PERPLEXITY_API_KEY
  SEARCH1API_API_KEY SEARCH1API_KEY SERPBASE_API_KEY SERPER_API_KEY TAVILY_API_KEY TINYFISH_API_KEY
  VALYU_API_KEY XAI_API_KEY`.match(/\w+/g) ?? []

const FUMEHOOD_VARIABLES = /^(HOME|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|SSL_CERT_\w+|(HTTPS?|ALL|NO)_PROXY|NPM_CONFIG_REGISTRY)$/i
/** The variables that wsl, ssh and container clients need to find their own settings. */
const WRAPPER_VARIABLES =
  /^(USER|SSH_AUTH_SOCK|DOCKER_(HOST|CONTEXT|CONFIG)|CONTAINER_HOST|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|WSLENV)$/i

/**
 * @param {Context} ctx
 * @param {{ passEnv: string[], env: Record<string, string> }} settings
 * @returns {Promise<Record<string, string>>}
 */
export async function buildEnvironment(ctx, settings) {
  const credentials = ctx.get('credentials')
  const keys = await Promise.all(
    KEY_VARIABLES.map(async (name) => {
      const credential = await credentials?.resolve(name).catch(() => undefined)
      return [name, credential?.value || process.env[name]]
    }),
  )
  const isNeeded = (/** @type {string} */ name) =>
    FUMEHOOD_VARIABLES.test(name) || WRAPPER_VARIABLES.test(name) || settings.passEnv.includes(name)
  const inherited = Object.entries(process.env).filter(([name]) => isNeeded(name))
  // A host that was not started from a shell lacks fumehood's install directories in `PATH`.
  const cargoHome = process.env.CARGO_HOME ?? join(homedir(), '.cargo')
  const searchPath = [process.env.PATH, join(cargoHome, 'bin'), join(homedir(), '.local', 'bin')].filter(Boolean)
  const variables = [...inherited, ...keys, ['PATH', searchPath.join(delimiter)], ...Object.entries(settings.env)]
  return Object.fromEntries(variables.filter(([, value]) => value !== undefined))
}

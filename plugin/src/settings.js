// Validates the plugin's settings, and builds the server's command line from them.

/** @import { Json } from './types.js' */
/** @typedef {typeof DEFAULT_SETTINGS & { argv: string[], env: Record<string, string>, validationError?: string }} Settings */

const DEFAULT_SETTINGS = {
  enabled: true,
  command: ['fumehood'],
  profile: '',
  allowPrivate: /** @type {string[]} */ ([]),
  set: /** @type {Json} */ ({}),
  passEnv: /** @type {string[]} */ ([]),
  tools: true,
  multiQuerySearch: true,
  disablePlainWebFetch: false,
  maxOutputChars: 0,
  watchCanaryEcho: true,
  askAfterInjection: true,
  secondOpinion: false,
  githubToken: '',
}

const MIGRATION_HINT =
  'For a setting of agent-web-sandbox or dsh-web-access, see "Migration guide" in fumehood\'s docs/dsh.md.'

/**
 * Never throws: a plugin that fails to load leaves DSH running without its guards.
 * @param {unknown} config
 * @returns {Settings}
 */
export function parseSettings(config) {
  try {
    return validateSettings({ ...(config ?? {}) })
  } catch (error) {
    const validationError = `The fumehood plugin's settings are invalid: ${getErrorMessage(error)}`
    return { ...DEFAULT_SETTINGS, argv: [], env: {}, validationError }
  }
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error)
}

/**
 * @param {Json} config
 * @returns {Settings}
 */
function validateSettings(config) {
  const unknownNames = Object.keys(config).filter((name) => !Object.hasOwn(DEFAULT_SETTINGS, name))
  if (unknownNames.length > 0) {
    const names = unknownNames.map((name) => `\`${name}\``).join(', ')
    const noun = unknownNames.length === 1 ? 'setting' : 'settings'
    throw new Error(`unknown ${noun} ${names}; expected one of ${Object.keys(DEFAULT_SETTINGS).join(', ')}. ${MIGRATION_HINT}`)
  }
  const entries = Object.entries(DEFAULT_SETTINGS).map(([name, defaultValue]) => [
    name,
    validateType(name, config[name] ?? defaultValue),
  ])
  const settings = /** @type {typeof DEFAULT_SETTINGS} */ (Object.fromEntries(entries))
  if (!settings.command[0]) throw new Error('`command` must name a program')
  const assignments = Object.entries(flattenSettings(settings.set))
  const argv = [
    ...settings.command,
    'mcp',
    ...(settings.profile ? [`--profile=${settings.profile}`] : []),
    ...settings.allowPrivate.map((host) => `--allow-private=${host}`),
    ...assignments.map(([key, value]) => `--set=${key}=${JSON.stringify(value)}`),
  ]
  // Other users can read a process's command line, so it must not contain API keys.
  if (assignments.some(([key]) => key.startsWith('keys.'))) {
    throw new Error("`set` must not contain API keys (`keys.*`); put them in DSH's credentials or the environment")
  }
  return { ...settings, argv, env: settings.githubToken ? { GITHUB_TOKEN: settings.githubToken } : {} }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function validateType(name, value) {
  const defaultValue = DEFAULT_SETTINGS[/** @type {keyof typeof DEFAULT_SETTINGS} */ (name)]
  if (Array.isArray(defaultValue)) {
    const list = [value].flat()
    if (list.every((item) => typeof item === 'string')) return list
    throw new Error(`\`${name}\` must be a list of strings`)
  }
  if (typeof value === typeof defaultValue && !Array.isArray(value)) return value
  throw new Error(`\`${name}\` must be ${typeof defaultValue === 'object' ? 'a map' : `a ${typeof defaultValue}`}`)
}

/**
 * Accepts `{ limits: { redirects: 3 } }` as well as `{ 'limits.redirects': 3 }`.
 * @param {Json} set
 * @returns {Json}
 */
function flattenSettings(set) {
  const entries = Object.entries(set).flatMap(([name, value]) =>
    value instanceof Object && !Array.isArray(value)
      ? Object.entries(value).map(([key, nestedValue]) => [`${name}.${key}`, nestedValue])
      : [[name, value]],
  )
  return Object.fromEntries(entries)
}

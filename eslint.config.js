import js from '@eslint/js'
import globals from 'globals'

export default [
  { ignores: ['target/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { eqeqeq: ['error', 'smart'], 'prefer-const': 'error' } },
  // These run inside a page.
  { files: ['src/**', 'examples/**', 'tests/**/pages/**'], languageOptions: { globals: globals.browser } },
]

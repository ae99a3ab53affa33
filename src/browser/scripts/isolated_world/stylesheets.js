// Inspects a page's style sheets. A property that no rule sets need not be captured.
import { queryAll } from './dom.js';

/** The properties that SVG presentation attributes can set. */
const SVG_PRESENTATION_PROPERTIES = 'transform filter mask-image clip clip-path writing-mode letter-spacing word-spacing';

/**
 * Returns all rules at any depth, or null if a sheet is unreadable or there are more than `maxRules`.
 * @param {(Document | ShadowRoot)[]} searchRoots
 * @param {number} maxRules
 * @returns {any[] | null}
 */
function collectRules(searchRoots, maxRules) {
  /** @type {any[]} */
  const collected = [...new Set(searchRoots.flatMap((root) => [...root.styleSheets, ...root.adoptedStyleSheets]))];
  try {
    for (let parentIndex = 0; parentIndex < collected.length; parentIndex++) {
      const rules = (collected[parentIndex].styleSheet ?? collected[parentIndex]).cssRules ?? [];
      if (collected.length + rules.length > maxRules) return null;
      for (let index = 0; index < rules.length; index++) collected.push(rules[index]);
    }
  } catch {
    return null;
  }
  return collected;
}

/**
 * Whether there is, or may be, a rule whose selector contains `substring`.
 * @param {string} substring
 * @param {(Document | ShadowRoot)[]} searchRoots
 * @param {number} elementCount Above a few rules per element, inspecting the elements is faster.
 */
export function mayHaveSelector(substring, searchRoots, elementCount) {
  return collectRules(searchRoots, 100 + 4 * elementCount)?.some((rule) => rule.selectorText?.includes(substring)) ?? true;
}

/**
 * Returns the properties that the page sets anywhere, or null if they are unknown or too costly to list.
 * @param {(Document | ShadowRoot)[]} searchRoots
 * @param {number} elementCount
 */
export function listDeclaredProperties(searchRoots, elementCount) {
  const rules = collectRules(searchRoots, 20 + elementCount);
  if (!rules || searchRoots.some((root) => root.getAnimations().length > 0)) return null;
  const names = new Set(queryAll('svg', searchRoots).length > 0 ? SVG_PRESENTATION_PROPERTIES.split(' ') : []);
  if (queryAll('[background]', searchRoots).length > 0) names.add('background-image');
  for (const { style } of [...rules, ...queryAll('[style]', searchRoots)]) {
    for (let index = 0; index < style?.length; index++) names.add(style[index]);
  }
  return [...names].join(' ');
}

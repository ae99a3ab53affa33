// Scrolls uncertain words into view, reports their rectangles, and hides them for a second screenshot.
import { listAncestors, scrollRectIntoView, containsRect, getRootScroller, getScrollport, scrollElement, listScrollContainers } from './dom.js';
import { addMark, markAttribute } from './prepare.js';

/** @typedef {import('./dom.js').Rect} Rect */
/** @typedef {{start: number, end: number} | Rect} Word Offsets into a text node, or a rectangle in an element. */
/**
 * @typedef {object} PixelQuery
 * @property {Node} node
 * @property {Word[]} words
 * @property {string} part The pseudo-element that shows the text, or an empty string.
 * @property {Element[]} [scrollers]
 */

/** @type {PixelQuery[]} */
let pixelQueries = [];
/** @type {Set<Document | ShadowRoot>} */
const styledRoots = new Set();
/** @type {Element[]} */
let unpaintedElements = [];
const overrideSheet = new CSSStyleSheet();

const TRANSPARENT_TEXT_CSS =
  '-webkit-text-fill-color: transparent !important; -webkit-text-stroke-color: transparent !important;' +
  'text-shadow: none !important; fill: transparent !important; stroke: transparent !important';

/**
 * A page can override these rules. Then both screenshots are equal, and the text is withheld.
 * @param {string} name
 */
function buildOverrideCss(name) {
  const parts = ['before', 'after', 'first-letter', 'placeholder'].map((part) => `[${name}-off~=${part}]::${part} { ${TRANSPARENT_TEXT_CSS} }`);
  return `@layer ${name} {
    :root::highlight(${name}) { color: transparent !important }
    [${name}~=queried], [${name}~=queried] *, [${name}~=queried]::before, [${name}~=queried]::after { transition: none !important }
    [${name}-off~=self] { ${TRANSPARENT_TEXT_CSS} }
    [${name}-off~=self] > *, [${name}-off~=self]::before, [${name}-off~=self]::after { -webkit-text-fill-color: currentcolor }
    [${name}-off~=background] { background-image: none !important; background-color: transparent !important }
    [${name}-off~=marker]::marker { color: transparent !important }
    ${parts.join('\n')}
  }`;
}

/** @param {Node} node */
function adoptOverrideSheet(node) {
  const root = /** @type {Document | ShadowRoot} */ (node.getRootNode());
  if (!styledRoots.has(root)) root.adoptedStyleSheets = [...root.adoptedStyleSheets, overrideSheet];
  styledRoots.add(root);
}

/**
 * @param {Omit<PixelQuery, 'node'>[]} descriptions
 * @param {Node[]} nodes
 */
export function registerPixelQueries(descriptions, ...nodes) {
  if (styledRoots.size === 0) overrideSheet.replaceSync(buildOverrideCss(markAttribute));
  adoptOverrideSheet(document);
  nodes.forEach((node, index) => pixelQueries.push({ ...descriptions[index], node }));
}

export function clearPixelQueries() {
  restoreText();
  for (const root of styledRoots) root.adoptedStyleSheets = root.adoptedStyleSheets.filter((other) => other !== overrideSheet);
  styledRoots.clear();
  pixelQueries = [];
}

const measureRange = new Range();

/**
 * @param {Node} node
 * @param {Word} word
 * @returns {Rect}
 */
function getWordRect(node, word) {
  if ('start' in word) {
    const length = node.nodeValue?.length ?? 0;
    measureRange.setStart(node, Math.min(word.start, length));
    measureRange.setEnd(node, Math.min(word.end, length));
    const fragments = [...measureRange.getClientRects()].sort((a, b) => b.width * b.height - a.width * a.height);
    const { x, y, width, height } = fragments[0] ?? new DOMRect();
    return { x, y, width, height };
  }
  const { x, y } = /** @type {Element} */ (node).getBoundingClientRect();
  return { ...word, x: x + word.x, y: y + word.y };
}

/**
 * Scrolls to word `word` of query `index`, and returns its rectangle.
 * @param {number} index
 * @param {number} word
 * @param {number} alignment
 * @param {boolean} isForced
 */
export function scrollToWord(index, word, alignment, isForced) {
  const { node, words } = pixelQueries[index];
  // Fixed-position text may be covered by page content until that is scrolled away.
  if (isForced && !listScrollContainers(node).includes(getRootScroller())) scrollElement(getRootScroller(), { top: getRootScroller().scrollHeight * (alignment > 0.5 ? 0.5 : 1) });
  scrollRectIntoView(node, () => getWordRect(node, words[word]), alignment, isForced);
  return getWordRect(node, words[word]);
}

/**
 * Scrolls to the rectangle `inner` of `frame`, and returns it in this document's viewport coordinates.
 * @param {Element} frame
 * @param {Rect} inner
 * @param {number} alignment
 * @param {boolean} isForced
 */
export function scrollToFrameRect(frame, inner, alignment, isForced) {
  scrollRectIntoView(frame, () => getWordRect(frame, inner), alignment, isForced);
  return getWordRect(frame, inner);
}

/**
 * Returns the words of the queries at `indexes` that are inside all of their scrollports.
 * @param {number[]} indexes
 */
export function listWordsInView(indexes) {
  const visibleWords = [];
  for (const index of indexes) {
    const query = pixelQueries[index];
    measureRange.selectNode(query.node);
    const nodeRect = measureRange.getBoundingClientRect();
    if (query.node instanceof Text && (nodeRect.bottom < 0 || nodeRect.top > innerHeight)) continue;
    const scrollports = (query.scrollers ??= listScrollContainers(query.node)).map(getScrollport);
    for (const [word, wordSpec] of query.words.entries()) {
      const box = getWordRect(query.node, wordSpec);
      if (scrollports.every((scrollport) => containsRect(scrollport, box))) visibleWords.push([index, word, box]);
    }
  }
  return { width: innerWidth, height: innerHeight, words: visibleWords };
}

/**
 * @param {Element} element
 * @param {string} part
 */
function disablePaint(element, part) {
  adoptOverrideSheet(element);
  addMark(element, 'queried');
  element.setAttribute(`${markAttribute}-off`, `${element.getAttribute(`${markAttribute}-off`) ?? ''} ${part}`);
  unpaintedElements.push(element);
}

/**
 * Hides the text of the queries at `indexes`. A highlight removes only one text node's fill; a rule removes other
 * paint.
 * @param {number[]} indexes
 */
export function hideText(indexes) {
  restoreText();
  const highlight = new Highlight();
  highlight.priority = 2 ** 31 - 1;
  /** @type {[Element, string][]} */
  const changes = [];
  for (const { node, part } of indexes.map((index) => pixelQueries[index])) {
    const ancestorChain = node instanceof Element ? [node, ...listAncestors(node)] : listAncestors(node);
    const textStyle = getComputedStyle(ancestorChain[0]);
    for (const ancestor of ancestorChain.slice(0, 8)) {
      if (getComputedStyle(ancestor).backgroundClip.includes('text')) changes.push([ancestor, 'background']);
    }
    const hasOnlyFill = textStyle.textShadow === 'none' && textStyle.webkitTextStrokeWidth === '0px' && textStyle.webkitTextFillColor === textStyle.color;
    if (node instanceof Text) highlight.add(new StaticRange({ startContainer: node, startOffset: 0, endContainer: node, endOffset: node.length }));
    if (!(node instanceof Text) || !hasOnlyFill || ancestorChain[0] instanceof SVGElement) changes.push([ancestorChain[0], part || 'self placeholder']);
  }
  for (const [element, part] of changes) disablePaint(element, part);
  CSS.highlights.set(markAttribute, highlight);
}

export function restoreText() {
  CSS.highlights.delete(markAttribute);
  for (const element of unpaintedElements) element.removeAttribute(`${markAttribute}-off`);
  unpaintedElements = [];
}

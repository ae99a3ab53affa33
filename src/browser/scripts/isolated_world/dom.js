// Queries a document and its shadow trees, and scrolls only as a user can.

/** @typedef {{x: number, y: number, width: number, height: number}} Rect */

/** @type {Set<Document | ShadowRoot>} */
const closedRoots = new Set();

/**
 * Registers the closed shadow roots that contain `nodes`, and returns whether any was new.
 * @param {Node[]} nodes
 */
export function registerClosedRoots(...nodes) {
  const previousSize = closedRoots.size;
  for (const node of nodes) {
    const root = node.getRootNode();
    if (root instanceof ShadowRoot && root.mode === 'closed') closedRoots.add(root);
  }
  return closedRoots.size > previousSize;
}

export function listRoots() {
  const allRoots = new Set([document, ...closedRoots]);
  for (const root of allRoots) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    while (walker.nextNode()) {
      const shadowRoot = /** @type {Element} */ (walker.currentNode).shadowRoot;
      if (shadowRoot) allRoots.add(shadowRoot);
    }
  }
  return [...allRoots];
}

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
export function queryAll(selector, searchRoots = listRoots()) {
  return searchRoots.flatMap((root) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]));
}

/**
 * Returns the ancestors of `node` in the flat tree, the nearest first.
 * @param {Node} node
 */
export function listAncestors(node) {
  const ancestors = [];
  /** @type {Node | null} */
  let current = node;
  while (current && ancestors.length < 2000) {
    current = current instanceof ShadowRoot ? current.host : (/** @type {Element} */ (current).assignedSlot ?? current.parentNode);
    if (current instanceof Element) ancestors.push(current);
  }
  return ancestors;
}

/** @param {Element} element */
export function isVisible(element) {
  return element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
}

/** @param {string} overflow */
const isScrollableOverflow = (overflow) => overflow === 'auto' || overflow === 'scroll';

export function getRootScroller() {
  return document.scrollingElement ?? document.documentElement;
}

/** Returns the element whose `overflow` is propagated to the viewport. */
function getViewportOverflowElement() {
  const root = document.documentElement;
  return getComputedStyle(root).overflow === 'visible' && document.body ? document.body : root;
}

/**
 * Returns the axes along which a user can scroll `box`.
 * @param {Element} box
 */
export function getScrollableAxes(box) {
  const { overflowX, overflowY } = getComputedStyle(box === getRootScroller() ? getViewportOverflowElement() : box);
  if (box === getRootScroller()) {
    const allowsScrolling = (/** @type {string} */ overflow) => overflow === 'visible' || isScrollableOverflow(overflow);
    return { x: allowsScrolling(overflowX), y: allowsScrolling(overflowY) };
  }
  const hasOwnOverflow = box !== getViewportOverflowElement() && box !== document.documentElement;
  return { x: hasOwnOverflow && isScrollableOverflow(overflowX), y: hasOwnOverflow && isScrollableOverflow(overflowY) };
}

/**
 * Returns the scroll containers that move `node`, the nearest first.
 * @param {Node} node
 */
export function listScrollContainers(node) {
  const containers = [];
  let position = node instanceof Element ? getComputedStyle(node).position : 'static';
  for (const box of listAncestors(node)) {
    const style = getComputedStyle(box);
    const containsFixed = style.transform !== 'none' || style.filter !== 'none' || style.willChange.includes('transform');
    if (!containsFixed && (position === 'fixed' || (position === 'absolute' && style.position === 'static'))) continue;
    if (box !== getRootScroller() && (isScrollableOverflow(style.overflowX) || isScrollableOverflow(style.overflowY)) && box !== getViewportOverflowElement()) containers.push(box);
    position = style.position;
  }
  return position === 'fixed' ? containers : [...containers, getRootScroller()];
}

/**
 * Returns the scrollport of `box`, in viewport coordinates.
 * @param {Element} box
 * @returns {Rect}
 */
export function getScrollport(box) {
  return box === getRootScroller() ? { x: 0, y: 0, width: innerWidth, height: innerHeight } : box.getBoundingClientRect();
}

/**
 * @param {Rect} outer
 * @param {Rect} inner
 */
export function containsRect(outer, inner) {
  const tolerance = Math.min(inner.width, inner.height) / 4;
  return (
    inner.x >= outer.x - tolerance &&
    inner.y >= outer.y - tolerance &&
    inner.x + inner.width <= outer.x + outer.width + tolerance &&
    inner.y + inner.height <= outer.y + outer.height + tolerance
  );
}

/** @type {Map<Element, ScrollToOptions>} */
const originalScrollPositions = new Map();

/**
 * @param {Element} box
 * @param {ScrollToOptions} position
 */
export function scrollElement(box, position) {
  if (!originalScrollPositions.has(box)) originalScrollPositions.set(box, { left: box.scrollLeft, top: box.scrollTop });
  const snapContainer = box === getRootScroller() ? document.documentElement : box;
  if (getComputedStyle(snapContainer).scrollSnapType !== 'none') forceStyle(snapContainer, 'scroll-snap-type', 'none');
  box.scrollTo({ ...position, behavior: 'instant' });
}

/** Restores the positions that `scrollElement` changed, and returns the affected elements. */
export function restoreScrollPositions() {
  const scrolled = [...originalScrollPositions];
  for (const [box, position] of scrolled) box.scrollTo({ ...position, behavior: 'instant' });
  originalScrollPositions.clear();
  return scrolled.map(([box]) => box);
}

/**
 * Scrolls the rectangle from `getRect` to the fraction `alignment` of each scrollport's height.
 * @param {Node} node
 * @param {() => Rect} getRect
 * @param {number} alignment
 * @param {boolean} isForced Scroll even if the rectangle is already in view.
 */
export function scrollRectIntoView(node, getRect, alignment, isForced) {
  for (const box of listScrollContainers(node)) {
    const [rect, scrollport, axes] = [getRect(), getScrollport(box), getScrollableAxes(box)];
    if (!isForced && containsRect(scrollport, rect)) continue;
    const overflowsHorizontally = rect.x < scrollport.x || rect.x + rect.width > scrollport.x + scrollport.width;
    const deltaX = axes.x && overflowsHorizontally ? rect.x - scrollport.x - Math.max(0, scrollport.width - rect.width) / 10 : 0;
    const deltaY = axes.y ? rect.y - scrollport.y - Math.max(0, scrollport.height - rect.height) * alignment : 0;
    scrollElement(box, { left: box.scrollLeft + deltaX, top: box.scrollTop + deltaY });
  }
}

/**
 * @param {Element} element
 * @param {string} property
 * @param {string} value
 */
export function forceStyle(element, property, value) {
  /** @type {HTMLElement} */ (element).style?.setProperty(property, value, 'important');
}

/**
 * Returns the alpha of a computed colour, from 0 to 1.
 * @param {string} color
 */
export function parseAlpha(color) {
  return Number(/(?:rgba.*,|\/) ([\d.]+)\)$/.exec(color)?.[1] ?? 1);
}

// Scrolls through a page that observes scrolling, to trigger its lazy content.
import { queryAll, listAncestors, scrollRectIntoView, forceStyle, getScrollableAxes, isVisible, getRootScroller, listRoots, scrollElement, restoreScrollPositions, listScrollContainers } from './dom.js';
import { queryMainWorld } from './load_wait.js';

const MAX_SCROLL_STEPS = 500;

/** @type {Map<Element, number>} How far each box has been scrolled. */
const scrollOffsets = new Map();
let scrollStepCount = 0;

/**
 * Attributes that changed during scrolling: the initial value, and the value while the element was nearest to the
 * center of the viewport.
 * @type {Map<Element, {centerDistance: number, values: Map<string, {first: string | null, inView?: string | null}>}>}
 */
const changedAttributes = new Map();
/** @type {{node: Node, text: string, list: Element, box: Element}[]} Text that was added during scrolling. */
const addedTexts = [];
/** @type {MutationRecord[]} */
const mutationRecords = [];
const mutationObserver = new MutationObserver((newRecords) => newRecords.forEach((record) => mutationRecords.push(record)));

/**
 * Scroll containers whose text changes with the scroll position, each with the parent of any reused rows.
 * @type {Map<Element, Element | undefined>}
 */
export const virtualLists = new Map();

function listScrollableElements() {
  const overflows = (/** @type {Element} */ box) => box.scrollHeight > box.clientHeight + 8 && getScrollableAxes(box).y;
  const inner = queryAll('body *').concat(queryAll('*', listRoots().slice(1)));
  const boxes = inner.filter((box) => box.clientHeight >= 50 && overflows(box) && isVisible(box));
  return [getRootScroller()].filter(overflows).concat(boxes.slice(0, 20));
}

/**
 * Dispatches the scroll events immediately, since the browser would do so only with the next frame.
 * @param {Element} box
 */
async function dispatchScrollEvents(box) {
  const isRoot = box === getRootScroller();
  for (const name of ['scroll', 'scrollend']) (isRoot ? document : box).dispatchEvent(new Event(name, { bubbles: isRoot }));
  await queryMainWorld('handleScroll');
}

/**
 * Returns the element in `box` that contains `node` as one of many rows.
 * @param {Node} node
 * @param {Element} box
 */
function findRowContainer(node, box) {
  const ancestorChain = node instanceof Element ? [node, ...listAncestors(node)] : listAncestors(node);
  const inside = ancestorChain.slice(0, ancestorChain.indexOf(box) + 1);
  if (inside.some((element) => element !== box && getComputedStyle(element).position === 'fixed')) return undefined;
  const getHeight = (/** @type {Element} */ list) => Math.max(list.scrollHeight, list.getBoundingClientRect().height);
  return inside.find((list) => list.childElementCount >= 3 && getHeight(list) >= box.clientHeight / 2);
}

/** @param {Node} node */
function isFixedOrSticky(node) {
  const ancestorChain = node instanceof Element ? [node, ...listAncestors(node)] : listAncestors(node);
  return ancestorChain.some((box) => /sticky|fixed/.test(getComputedStyle(box).position));
}

/** @param {Element} element Tested for being a fixed or sticky panel that scrolling moves horizontally. */
function scrollsHorizontally(element) {
  const isShifted = element.scrollWidth > innerWidth * 1.5 && element.getBoundingClientRect().left < -innerWidth / 8;
  return isShifted && Boolean(element.textContent?.trim()) && isFixedOrSticky(element);
}

/** @type {WeakMap<Node, string>} */
const captions = new WeakMap();

/**
 * Whether `node` is a fixed or sticky caption whose text, ignoring digits, changes during scrolling.
 * @param {Node} node
 * @param {string} text
 */
function isChangedCaption(node, text) {
  const [previous, words] = [captions.get(node), text.replace(/\d/g, '')];
  captions.set(node, words);
  return previous !== undefined && previous !== words && words.length > 16 && isFixedOrSticky(node);
}

/** @param {Element} box */
function recordMutations(box) {
  /** @type {Map<Node, Element | undefined>} */
  const lists = new Map();
  for (const { target, attributeName, oldValue, addedNodes, type } of mutationRecords.splice(0).concat(mutationObserver.takeRecords())) {
    if (attributeName && target instanceof Element) {
      const entry = changedAttributes.get(target) ?? { centerDistance: Infinity, values: new Map() };
      if (!entry.values.has(attributeName)) entry.values.set(attributeName, { first: oldValue });
      if (changedAttributes.size < 5000) changedAttributes.set(target, entry);
      if (attributeName === 'style' && scrollsHorizontally(target)) virtualLists.set(box, virtualLists.get(box));
    } else if (addedTexts.length < 5000) {
      if (!lists.has(target)) lists.set(target, findRowContainer(target, box));
      const list = lists.get(target);
      for (const node of type === 'characterData' ? [target] : addedNodes) {
        const text = node.textContent?.trim();
        if (list && text) addedTexts.push({ node, text, list, box });
        if (text && isChangedCaption(target, text)) virtualLists.set(box, virtualLists.get(box));
      }
    }
  }
  for (const [element, entry] of changedAttributes) {
    const centerDistance = getDistanceFromCenter(element);
    if (centerDistance > innerHeight / 2 || centerDistance > entry.centerDistance) continue;
    entry.centerDistance = centerDistance;
    for (const [name, value] of entry.values) value.inView = element.getAttribute(name);
  }
}

/** @param {Element} element */
function getDistanceFromCenter(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.max(0, top - innerHeight / 2, innerHeight / 2 - bottom);
}

/**
 * Scrolls each box from where the last round ended to its current end.
 * @param {boolean} isLastRound Only report whether more remains.
 */
export async function scrollToEnd(isLastRound) {
  if (!(await queryMainWorld('observesScrolling'))) return { hasScrolled: false, hasMore: false };
  const getMaxScrollTop = (/** @type {Element} */ box) => box.scrollHeight - box.clientHeight;
  const remaining = listScrollableElements().filter((box) => (scrollOffsets.get(box) ?? 0) < getMaxScrollTop(box) - 8);
  if (isLastRound || scrollStepCount >= MAX_SCROLL_STEPS) return { hasScrolled: false, hasMore: remaining.length > 0 };
  const observerOptions = { subtree: true, childList: true, characterData: true, attributeOldValue: true };
  if (remaining.length > 0) for (const root of listRoots()) mutationObserver.observe(root, observerOptions);
  await queryMainWorld('markTimers');
  for (const box of remaining) {
    if (box !== getRootScroller()) scrollRectIntoView(box, () => box.getBoundingClientRect(), 0.5, false);
    const targetTop = getMaxScrollTop(box);
    // A virtualized list is detected within a few steps, and is read screen by screen later.
    for (let top = scrollOffsets.get(box) ?? 0; top < targetTop && scrollStepCount < MAX_SCROLL_STEPS; scrollStepCount++) {
      top = Math.min(targetTop, top + box.clientHeight * 0.6);
      scrollElement(box, { top });
      await dispatchScrollEvents(box);
      recordMutations(box);
      scrollOffsets.set(box, detectVirtualList(box) ? (top = Infinity) : top);
    }
  }
  return { hasScrolled: remaining.length > 0, hasMore: false };
}

/** @param {Element} box */
function detectVirtualList(box) {
  /** @type {Map<Element, Set<string>>} */
  const removedTexts = new Map();
  for (const { node, text, list } of addedTexts.filter((entry) => entry.box === box)) {
    if (node.isConnected && node.textContent?.includes(text)) continue;
    removedTexts.set(list, (removedTexts.get(list) ?? new Set()).add(text));
  }
  const list = [...removedTexts].find(([list, texts]) => texts.size >= 6 && [...texts].some((text) => !list.textContent?.includes(text)));
  if (list) virtualLists.set(box, list[0]);
  return virtualLists.has(box);
}

/** @type {Element[]} Fixed-position content that a script translates to simulate scrolling. */
let virtualScrollContent = [];

/** @param {Element} element Tested while the page is scrolled to its end. */
function isVirtualScrollContent(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const isTranslated = top < -8 && bottom > 0 && bottom <= innerHeight * 1.1 && getComputedStyle(element).transform !== 'none';
  return isTranslated && bottom - top > innerHeight && !listScrollContainers(element).includes(getRootScroller());
}

/** Moves `virtualScrollContent` into the page's scrollable area. */
export function unpinVirtualScrollContent() {
  for (const element of virtualScrollContent) {
    forceStyle(element, 'transform', 'none');
    const ancestorChain = [element, ...listAncestors(element)];
    for (const box of ancestorChain.slice(0, ancestorChain.findIndex((box) => getComputedStyle(box).position === 'fixed') + 1)) {
      if (getComputedStyle(box).position === 'fixed') forceStyle(box, 'position', 'absolute');
      forceStyle(box, 'overflow', 'visible');
    }
  }
}

/** Restores the scroll positions, and returns whether a virtualized list was detected. */
export async function finishAutoScroll() {
  recordMutations(getRootScroller());
  mutationObserver.disconnect();
  virtualScrollContent = [...changedAttributes.keys()].filter(isVirtualScrollContent);
  const scrolled = restoreScrollPositions();
  for (const box of virtualLists.keys()) box.scrollTo({ top: 0, behavior: 'instant' });
  for (const box of scrolled) await dispatchScrollEvents(box);
  return virtualLists.size > 0;
}

/** Restores the attribute values that each element had while it was in the viewport. */
export function restoreInViewStates() {
  for (const [element, { values, centerDistance }] of changedAttributes) {
    if (getDistanceFromCenter(element) <= centerDistance) continue;
    for (const [name, { first, inView }] of values) {
      if (inView === undefined || inView === first || inView === element.getAttribute(name)) continue;
      // Any other attribute could load something, or call into the paused page.
      if (name === 'style') /** @type {HTMLElement} */ (element).style.cssText = inView ?? '';
      else if (!/^(class|hidden|data-.*)$/.test(name) || element.localName.includes('-')) continue;
      else if (inView === null) element.removeAttribute(name);
      else element.setAttribute(name, inView);
    }
  }
  changedAttributes.clear();
}

/** Scrolls a virtualized list by one screen. Returns false if all are at their ends. */
export async function scrollVirtualList() {
  for (const box of virtualLists.keys()) {
    const previous = box.scrollTop;
    box.scrollTo({ top: previous + box.clientHeight * 0.9, behavior: 'instant' });
    if (box.scrollTop === previous) continue;
    await queryMainWorld('markTimers');
    await dispatchScrollEvents(box);
    return true;
  }
  return false;
}

/**
 * Scrolls the page, or else its largest scroll container, by `pixels` or to the end.
 * @param {number | null} pixels
 */
export async function scrollPage(pixels) {
  const box = listScrollableElements().sort((a, b) => b.clientHeight * b.clientWidth - a.clientHeight * a.clientWidth)[0];
  box?.scrollBy({ top: pixels ?? box.scrollHeight, behavior: 'instant' });
  if (box) await dispatchScrollEvents(box);
}

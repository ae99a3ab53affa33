// Prepares a paused page for its snapshot, and marks state that the snapshot omits.
import { removeScrollLock } from './controls.js';
import { forceStyle, getRootScroller, isVisible, listRoots, parseAlpha, queryAll, restoreScrollPositions, scrollElement } from './dom.js';
import { describeSvgUse, describeField } from './form_controls.js';
import { finishAnimations } from './load_wait.js';
import { listDeclaredProperties, mayHaveSelector } from './stylesheets.js';
import { virtualLists, restoreInViewStates, unpinVirtualScrollContent } from './auto_scroll.js';

/** @type {Set<Element>} */
const markedElements = new Set();
/** @type {WeakSet<Element | Animation>} */
const handled = new WeakSet();
/** @type {Set<Element>} */
const openedDetails = new Set();
/** The attribute that holds the marks. It is random for each capture, so no page can forge it. */
export let markAttribute = '';

/**
 * @param {Element} element
 * @param {string} token
 */
export function addMark(element, token) {
  markedElements.add(element);
  const tokens = element.getAttribute(markAttribute)?.split(' ') ?? [];
  if (!tokens.includes(token)) element.setAttribute(markAttribute, [...tokens, token].join(' '));
}

/** Removes all marks and restores the scroll positions before the page resumes. */
export function removeMarks() {
  for (const element of markedElements) {
    element.removeAttribute(markAttribute);
    element.removeAttribute(`${markAttribute}-field`);
  }
  markedElements.clear();
  restoreScrollPositions();
}

/**
 * Opens `details`, unless its content is out of flow: that is a menu, which would cover the page.
 * @param {HTMLElement} details
 * @param {boolean} notifiesPage A `toggle` listener may send a request, which only `expand` restricts.
 */
function openDetails(details, notifiesPage) {
  const summary = details.querySelector(':scope > summary') ?? details;
  if (handled.has(details) || !isVisible(summary) || getComputedStyle(summary).pointerEvents === 'none') return;
  handled.add(details);
  const suppressToggle = (/** @type {Event} */ event) => event.target === details && event.stopImmediatePropagation();
  if (!notifiesPage) details.getRootNode().addEventListener('toggle', suppressToggle, true);
  details.removeAttribute('name');
  details.setAttribute('open', '');
  const isOutOfFlow = (/** @type {Element} */ part) => part !== summary && /absolute|fixed/.test(getComputedStyle(part).position) && part.clientHeight > 8;
  if ([...details.children].some(isOutOfFlow)) details.removeAttribute('open');
  else openedDetails.add(details);
}

/**
 * Marks elements whose text is restyled by `::first-line`, a selection or a highlight.
 * @param {(Document | ShadowRoot)[]} searchRoots
 * @param {number} elementCount
 */
function markRestyledText(searchRoots, elementCount) {
  if (mayHaveSelector('first-line', searchRoots, elementCount)) {
    const serializeTextStyle = (/** @type {CSSStyleDeclaration} */ style) => [style.webkitTextFillColor, style.fontFamily, style.fontSize, style.letterSpacing, style.textShadow].join();
    for (const block of queryAll('*', searchRoots)) {
      const blockStyle = block.firstChild && block.clientHeight > 0 && getComputedStyle(block);
      const firstLineStyle = blockStyle && getComputedStyle(block, '::first-line');
      if (firstLineStyle && (serializeTextStyle(firstLineStyle) !== serializeTextStyle(blockStyle) || firstLineStyle.backgroundColor !== 'rgba(0, 0, 0, 0)' || firstLineStyle.backgroundImage !== 'none' || firstLineStyle.opacity !== '1')) addMark(block, 'repainted');
    }
  }
  const selection = getSelection();
  /** @type {AbstractRange[]} */
  const ranges = selection?.type === 'Range' ? [selection.getRangeAt(0)] : [];
  // A paused page calls no callback, so `forEach` would throw.
  for (const highlight of CSS.highlights.values()) for (const range of highlight) ranges.push(range);
  for (const { startContainer, endContainer } of ranges) {
    /** @type {Node | null} */
    let commonAncestor = startContainer;
    while (commonAncestor && !(commonAncestor instanceof Element && commonAncestor.contains(endContainer))) commonAncestor = commonAncestor.parentNode;
    addMark(commonAncestor instanceof Element ? commonAncestor : document.documentElement, 'repainted');
  }
}

/** @param {(Document | ShadowRoot)[]} searchRoots */
function freezeAnimations(searchRoots) {
  finishAnimations(searchRoots);
  for (const animation of searchRoots.flatMap((root) => root.getAnimations())) {
    const target = animation.effect instanceof KeyframeEffect && animation.effect.target;
    if (target && animation.timeline && !(animation.timeline instanceof DocumentTimeline)) addMark(target, 'scroll-driven');
    else if (animation.playState === 'running' && !handled.has(animation)) animation.currentTime = Math.max(Number(animation.currentTime), 1100);
    handled.add(animation);
  }
  for (const player of queryAll('video, svg', searchRoots)) {
    if (player instanceof HTMLVideoElement) player.pause();
    else if (player instanceof SVGSVGElement && player.querySelector('set, animate, animateTransform, animateMotion')) {
      player.setCurrentTime(Math.max(player.getCurrentTime(), 1.1));
      player.pauseAnimations();
    }
  }
}

/** @param {Element} element */
function hasDarkScheme(element) {
  const declared = document.querySelector('meta[name=color-scheme i]')?.getAttribute('content') ?? '';
  const computed = getComputedStyle(element).colorScheme;
  const scheme = computed === 'normal' ? declared : computed;
  return scheme.includes('dark') && !scheme.includes('light');
}

/** @param {Element} layer An element of the top layer, whose backdrop the snapshot omits. */
function hasHeavyBackdrop(layer) {
  const { backgroundColor, backgroundImage, backdropFilter } = getComputedStyle(layer, '::backdrop');
  const alpha = parseAlpha(backgroundColor);
  return alpha > 0.3 || backgroundImage !== 'none' || backdropFilter !== 'none';
}

/**
 * @param {object} options
 * @param {string} options.name The attribute for marks.
 * @param {string | null} options.selector
 * @param {boolean} options.rendersSkippedContent Lay out the content that `content-visibility: auto` skips.
 * @param {boolean} options.removesScrollLock
 * @param {boolean} options.expand
 * @param {number} options.maxElements
 * @returns {{fonts: string[], declared: string | null} | null} The families of the web fonts in use, and the
 *   properties that the page sets. Null above `maxElements`.
 */
export function prepareSnapshot({ name, selector, rendersSkippedContent, removesScrollLock, expand, maxElements }) {
  markAttribute = name;
  const elementCount = document.getElementsByTagName('*').length;
  if (elementCount > maxElements) return null;
  if (!document.documentElement) return { fonts: [], declared: '' };
  const searchRoots = listRoots();
  restoreInViewStates();
  unpinVirtualScrollContent();
  if (removesScrollLock) removeScrollLock();
  if (rendersSkippedContent) {
    for (const element of queryAll('*', searchRoots).filter((element) => getComputedStyle(element).contentVisibility === 'auto')) {
      forceStyle(element, 'content-visibility', 'visible');
      forceStyle(element, 'contain', 'content');
    }
  }
  for (const details of queryAll('details:not([open])', searchRoots)) openDetails(details, expand);
  freezeAnimations(searchRoots);
  if (getRootScroller().scrollTop || getRootScroller().scrollLeft) scrollElement(getRootScroller(), { left: 0, top: 0 });

  for (const details of openedDetails) addMark(details, 'opened');
  for (const list of virtualLists.values()) if (list) addMark(list, 'rows');
  for (const element of selector ? queryAll(selector, searchRoots) : []) addMark(element, 'selected');
  for (const box of queryAll('input:checked', searchRoots)) addMark(box, 'checked');
  for (const layer of queryAll(':modal, :popover-open', searchRoots)) {
    addMark(layer, 'top');
    if (hasHeavyBackdrop(layer)) addMark(layer, 'backdrop');
  }
  for (const canvas of queryAll(':root, iframe, frame, object, embed', searchRoots).filter(hasDarkScheme)) addMark(canvas, 'dark');
  markRestyledText(searchRoots, elementCount);
  for (const field of queryAll('input, textarea, select, option, use', searchRoots)) {
    const description = field instanceof SVGUseElement ? describeSvgUse(field) : describeField(field);
    if (description) addMark(field, 'field');
    if (description) field.setAttribute(`${name}-field`, JSON.stringify(description));
  }
  const loadedFaces = [...document.fonts].filter((face) => face.status === 'loaded');
  const fonts = [...new Set(loadedFaces.map((face) => face.family.replaceAll('"', '').toLowerCase()))];
  return { fonts, declared: listDeclaredProperties(searchRoots, elementCount) };
}

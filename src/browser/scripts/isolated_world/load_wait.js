// Runs a page's pending work, one step at a time.
import { queryAll, isVisible, listRoots } from './dom.js';

/** An animation that ends within this many milliseconds is finished early. */
const MAX_FINISHED_ANIMATION_MS = 3000;
/** The same while the page shows a placeholder, which such an animation may remove. */
export const MAX_PLACEHOLDER_ANIMATION_MS = 12000;

let bridgeEventName = '';
let animationRounds = 0;

/**
 * Sends `query` to the main-world script. Resolves to false in a document whose scripts are disabled.
 * @param {string} query
 * @returns {Promise<boolean>}
 */
export function queryMainWorld(query) {
  return new Promise((resolve) => {
    const handleResponse = (/** @type {Event} */ event) => resolve(/** @type {CustomEvent} */ (event).detail === true);
    performance.addEventListener(`${bridgeEventName}!`, handleResponse, { once: true });
    if (performance.dispatchEvent(new CustomEvent(bridgeEventName, { detail: query, cancelable: true }))) resolve(false);
  });
}

/**
 * Returns the running animations that end within `maxRemainingMs`.
 * @param {(Document | ShadowRoot)[]} searchRoots
 * @param {number} maxRemainingMs
 */
export function listFiniteAnimations(searchRoots, maxRemainingMs) {
  return searchRoots.flatMap((root) => root.getAnimations()).filter((animation) => {
    if (animation.playState !== 'running' || !(animation.timeline instanceof DocumentTimeline)) return false;
    const end = Number(animation.effect?.getComputedTiming().endTime);
    return (end - Number(animation.currentTime)) / Math.abs(animation.playbackRate) <= maxRemainingMs;
  });
}

/**
 * Finishes the animations that end within `maxRemainingMs`, and returns whether there were any.
 * @param {(Document | ShadowRoot)[]} searchRoots
 */
export function finishAnimations(searchRoots, maxRemainingMs = MAX_FINISHED_ANIMATION_MS) {
  const animations = listFiniteAnimations(searchRoots, maxRemainingMs);
  for (const animation of animations) animation.finish();
  return animations.length > 0;
}

/**
 * Loads lazy iframes, and lazy images that may overlap text. Returns whether there were any.
 * @param {boolean} includesAllImages
 */
function loadLazyElements(includesAllImages, searchRoots = listRoots()) {
  const mayOverlapText = (/** @type {Element} */ image) => {
    const { position, marginTop, marginBottom, transform, gridRowStart } = getComputedStyle(image);
    const isOffset = marginTop[0] === '-' || marginBottom[0] === '-' || transform !== 'none';
    return isOffset || position === 'absolute' || gridRowStart !== 'auto';
  };
  const lazyElements = queryAll('img[loading=lazy i], iframe[loading=lazy i]', searchRoots).filter(
    (element) => element.checkVisibility() && (includesAllImages || element.localName === 'iframe' || mayOverlapText(element)),
  );
  for (const element of lazyElements) element.setAttribute('loading', 'eager');
  return lazyElements.length > 0;
}

/**
 * Runs the next work that is due, and returns whether there was any.
 * @param {string} eventName The secret name of the main-world script's events.
 * @param {boolean} showsPlaceholder Later work counts as due too.
 */
export async function runPendingWork(eventName, showsPlaceholder) {
  bridgeEventName = eventName;
  if (await queryMainWorld(showsPlaceholder ? 'runPlaceholderWork' : 'runPendingWork')) return true;
  const searchRoots = listRoots();
  const hasFinishedAnimations = animationRounds < 5 && finishAnimations(searchRoots, showsPlaceholder ? MAX_PLACEHOLDER_ANIMATION_MS : MAX_FINISHED_ANIMATION_MS);
  animationRounds += Number(hasFinishedAnimations);
  const isBusy = loadLazyElements(false, searchRoots) || hasFinishedAnimations;
  if (isBusy) await queryMainWorld('waitForFrame');
  return isBusy;
}

export async function loadLazyImages() {
  loadLazyElements(true);
  await queryMainWorld('trackLazyImages');
}

export async function markTimers() {
  await queryMainWorld('markTimers');
}

export async function cancelNewTimers() {
  await queryMainWorld('cancelNewTimers');
}

export async function extendWaitWindow() {
  animationRounds = 0;
  await queryMainWorld('extendWaitWindow');
}

export async function restartWaitWindow() {
  animationRounds = 0;
  await queryMainWorld('restartWaitWindow');
}

/**
 * Returns the first rendered element that matches `selector`.
 * @param {string} selector
 */
export function findRenderedElement(selector) {
  const rendered = queryAll(selector).filter((element) => element.checkVisibility({ visibilityProperty: true }));
  return rendered.find(isVisible) ?? rendered[0] ?? null;
}

/**
 * Whether a rendered element matches `selector`. Returns null if `selector` is invalid.
 * @param {string} selector
 */
export function hasRenderedMatch(selector) {
  try {
    return findRenderedElement(selector) !== null || queryAll(selector).some((element) => getComputedStyle(element).display === 'contents');
  } catch {
    return null;
  }
}

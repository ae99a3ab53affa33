// Tracks whether the page observes scrolling or sizes, and so needs frames, or listens for the load event.
import { afterCall } from './pending_tasks.js';
import { realSetTimeout, yieldToTasks, wrapMethod } from './virtual_time.js';

const NativeIntersectionObserver = IntersectionObserver;
const nativeObserve = NativeIntersectionObserver.prototype.observe;

/** @type {Map<Element, boolean | undefined>} Whether each target was in the viewport at the last check. */
const observedTargets = new Map();
/** @type {Set<Element>} Observed media, which load no text and so matter only to a screenshot. */
const lazyImages = new Set();
let hasScrollListener = false;
let hasPendingResize = false;
let hasLoadListener = false;

export function trackObservers() {
  wrapMethod(NativeIntersectionObserver.prototype, 'observe', (original, receiver, args) => {
    Reflect.apply(original, receiver, args);
    if (/^(img|picture|video)$/.test(args[0].localName)) lazyImages.add(args[0]);
    else observedTargets.set(args[0], undefined);
  });
  afterCall(ResizeObserver.prototype, ['observe'], () => (hasPendingResize = true));
  wrapMethod(EventTarget.prototype, 'addEventListener', (original, receiver, args) => {
    if (args[0] === 'scroll' || args[0] === 'scrollend') hasScrollListener = true;
    if (args[0] === 'load' && (receiver ?? window) === window) hasLoadListener = true;
    return Reflect.apply(original, receiver, args);
  });
  for (const owner of [window, Document.prototype, HTMLElement.prototype, HTMLBodyElement.prototype]) {
    const descriptor = Object.getOwnPropertyDescriptor(owner, 'onscroll');
    afterCall(descriptor, ['set'], () => (hasScrollListener = true));
    if (descriptor) Object.defineProperty(owner, 'onscroll', descriptor);
  }
}

export function listensForLoad() {
  return hasLoadListener || Boolean(window.onload || document.onreadystatechange);
}

export function trackLazyImages() {
  for (const image of lazyImages) observedTargets.set(image, undefined);
}

export function observesScrolling() {
  return hasScrollListener || observedTargets.size > 0 || Boolean(document.querySelector('[onscroll]'));
}

/** Whether an observer has a pending notification, which only a rendered frame delivers. */
export function needsFrame() {
  let hasChanges = hasPendingResize;
  hasPendingResize = false;
  for (const [target, wasInView] of observedTargets) {
    const { top, bottom } = target.getBoundingClientRect();
    const isInView = bottom >= 0 && top <= innerHeight;
    hasChanges ||= isInView !== wasInView;
    if (target.isConnected) observedTargets.set(target, isInView);
    else observedTargets.delete(target);
  }
  return hasChanges;
}

/** Waits until the observers of the next frame have run. A hidden iframe is never rendered, hence the timeout. */
export async function waitForFrame() {
  await {
    then(/** @type {() => void} */ resolve) {
      const sentinel = new NativeIntersectionObserver(() => {
        sentinel.disconnect();
        resolve();
      });
      if (document.documentElement) nativeObserve.call(sentinel, document.documentElement);
      realSetTimeout(resolve, window === top ? 1000 : 50);
    },
  };
  await yieldToTasks();
}

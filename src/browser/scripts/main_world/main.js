// Handles the isolated world's queries about the page's pending work.
import { activityCounts, trackPendingTasks, hasNewPeer, hasOpenWork, hasPendingTasks, isReadingBody } from './pending_tasks.js';
import { cancelNewTimers, extendWaitWindow, hasAnyTimer, hasOneShotTimer, markTimers, startWaitWindow } from './virtual_time.js';
import { realNow, realSetTimeout, runDueTimers, installVirtualTime, yieldToTasks, wrapMethod } from './virtual_time.js';
import { trackObservers, waitForFrame, listensForLoad, needsFrame, observesScrolling, trackLazyImages } from './observers.js';

/** The total time for which a page may keep posting tasks to itself. */
let messageBudgetMs = 3000;
/** @type {Set<HTMLCanvasElement>} The canvases on which a WebGL context was denied. */
const deniedCanvases = new Set();

/** Waits until the page stops posting messages to itself, or `messageBudgetMs` is spent. */
async function drainMessageTasks() {
  const start = realNow();
  for (let previousCount = -1; previousCount !== activityCounts.messages && realNow() - start < messageBudgetMs; ) {
    previousCount = activityCounts.messages;
    await yieldToTasks();
    await yieldToTasks();
  }
  messageBudgetMs = Math.max(20, messageBudgetMs - (realNow() - start));
}

/**
 * Runs the next pending work, and returns whether there was any.
 * @param {boolean} showsPlaceholder
 */
async function runPendingWork(showsPlaceholder) {
  await drainMessageTasks();
  if (hasPendingTasks(showsPlaceholder)) return pauseBriefly(showsPlaceholder);
  if (needsFrame()) {
    await waitForFrame();
    return true;
  }
  const { requests, messages } = activityCounts;
  const isInterrupted = () => requests !== activityCounts.requests || messages !== activityCounts.messages || hasPendingTasks(false);
  // A connection's message comes in real time, so the clock stays real while one may.
  return showsPlaceholder && hasNewPeer() ? pauseBriefly(true) : runDueTimers(showsPlaceholder, isInterrupted);
}

/** @param {boolean} showsPlaceholder The page is inspected after each such step, so they are longer. */
async function pauseBriefly(showsPlaceholder) {
  await { then: (/** @type {() => void} */ resolve) => realSetTimeout(resolve, showsPlaceholder ? 25 : 3) };
  return true;
}

/** Runs the work that a new scroll position triggers. */
async function handleScroll() {
  startWaitWindow(50);
  if (needsFrame()) await waitForFrame();
  await drainMessageTasks();
  if (await runDueTimers(false, () => false, false)) await drainMessageTasks();
  return true;
}

/** @type {Record<string, () => unknown>} */
const queryHandlers = {
  runPendingWork: () => runPendingWork(false),
  runPlaceholderWork: () => runPendingWork(true),
  waitForFrame,
  handleScroll,
  trackLazyImages,
  observesScrolling,
  markTimers,
  restartWaitWindow: () => startWaitWindow(),
  extendWaitWindow,
  cancelNewTimers,
  hasFiniteWork: () => hasOneShotTimer() || isReadingBody(),
  hasEndlessWork: () => hasAnyTimer() || hasOpenWork(),
  isReadingBody,
  listensForLoad,
  wasDeniedWebGl: () => deniedCanvases.size > 0,
  showsDeniedCanvas: () => deniedCanvases.values().some((canvas) => canvas.isConnected),
};

/** @param {string} eventName The secret name of the events. */
export function installInstrumentation(eventName) {
  const NativeCustomEvent = CustomEvent;
  const dispatch = performance.dispatchEvent.bind(performance);
  performance.addEventListener(eventName, async (event) => {
    event.preventDefault();
    let result = false;
    try {
      result = Boolean(await queryHandlers[/** @type {CustomEvent} */ (event).detail]());
    } finally {
      dispatch(new NativeCustomEvent(`${eventName}!`, { detail: result }));
    }
  });
  // The real window is a single pixel.
  Object.assign(window, { outerWidth: screen.width, outerHeight: screen.height });
  for (const canvas of [HTMLCanvasElement, OffscreenCanvas]) {
    wrapMethod(canvas.prototype, 'getContext', (original, receiver, args) => {
      const context = Reflect.apply(original, receiver, args);
      if (!context && /webgl|webgpu/.test(args[0])) deniedCanvases.add(receiver);
      return context;
    });
  }
  trackPendingTasks();
  trackObservers();
  installVirtualTime();
}

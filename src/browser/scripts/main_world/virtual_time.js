// Runs the page's timers and animation frames on a virtual clock that can be advanced.

/**
 * @typedef {object} Timer
 * @property {number} id
 * @property {number} dueTime
 * @property {number} delay
 * @property {number} depth The number of timers in the chain that scheduled this one.
 * @property {boolean} repeats
 * @property {(dueTime: number) => void} run
 */

/** Timers due within this time after the load are run early. A chain below `MAX_CHAIN_DEPTH` may extend it. */
const LOOKAHEAD_MS = 1100;
const MAX_CHAIN_DEPTH = 5;
/** How far to look ahead while the page shows a placeholder. */
const PLACEHOLDER_LOOKAHEAD_MS = 10500;
/** A timer that expires later than this is a session timeout or a retry, and not part of the load. */
const MAX_LOAD_TIMER_DELAY = 60000;

export const realSetTimeout = setTimeout.bind(window);
export const realNow = performance.now.bind(performance);
const realClearTimeout = clearTimeout.bind(window);

/** @type {Map<number, Timer>} */
const timers = new Map();
let lastId = 0;
let clockOffset = 0;
let depth = 0;
let nativeTimer = { id: 0, dueTime: Infinity };
let waitWindow = { start: 0, end: -1, maxEnd: -1, firstId: 0 };

const virtualNow = () => realNow() + clockOffset;

const channel = new MessageChannel();
const postToChannel = channel.port2.postMessage.bind(channel.port2);
/** @type {(() => void)[]} */
const taskQueue = [];
channel.port1.onmessage = () => taskQueue.shift()?.();

/** @param {() => void} task */
function enqueueTask(task) {
  taskQueue.push(task);
  postToChannel(0);
}

/** Lets the tasks that are already queued run. */
export async function yieldToTasks() {
  await { then: enqueueTask };
}

/**
 * Replaces a method with one that still prints as native code.
 * @param {any} owner
 * @param {string} name
 * @param {(original: any, receiver: any, args: any[]) => any} apply
 */
export function wrapMethod(owner, name, apply) {
  if (typeof owner?.[name] === 'function') owner[name] = new Proxy(owner[name], { apply });
}

/** @param {(timer: Timer) => boolean} predicate */
function findEarliestTimer(predicate) {
  let earliest;
  for (const timer of timers.values()) {
    if ((!earliest || timer.dueTime < earliest.dueTime) && predicate(timer)) earliest = timer;
  }
  return earliest;
}

/** @param {number} dueTime */
function armNativeTimer(dueTime) {
  if (dueTime >= nativeTimer.dueTime) return;
  realClearTimeout(nativeTimer.id);
  nativeTimer = { id: realSetTimeout(handleNativeTimer, Math.ceil(dueTime - virtualNow())), dueTime };
}

function handleNativeTimer() {
  depth = 0;
  realClearTimeout(nativeTimer.id);
  nativeTimer = { id: 0, dueTime: Infinity };
  const timer = findEarliestTimer(() => true);
  if (timer && timer.dueTime <= virtualNow()) fireTimer(timer);
  else if (timer) armNativeTimer(timer.dueTime);
}

/** @param {Timer} timer */
function fireTimer(timer) {
  const dueTime = timer.dueTime;
  // `depth` stays set until the next task, so that `await sleep()` loops count as chains too.
  depth = timer.depth + 1;
  if (timer.repeats) timer.dueTime = virtualNow() + Math.max(timer.delay, 4);
  else timers.delete(timer.id);
  enqueueTask(handleNativeTimer);
  try {
    timer.run(dueTime);
  } catch (error) {
    reportError(error);
  }
}

/**
 * @param {Timer['run']} run
 * @param {number} delay
 */
function scheduleTimer(run, delay, repeats = false, dueTime = virtualNow() + delay) {
  const id = ++lastId;
  timers.set(id, { id, dueTime, delay, depth, repeats, run });
  armNativeTimer(dueTime);
  return id;
}

export function installVirtualTime() {
  for (const name of ['setTimeout', 'setInterval']) {
    wrapMethod(window, name, (_original, _receiver, [task, delay, ...timerArgs]) => {
      const run = () => (typeof task === 'function' ? task.apply(window, timerArgs) : realSetTimeout(task));
      return scheduleTimer(run, Math.max(delay | 0, depth > MAX_CHAIN_DEPTH ? 4 : 0), name === 'setInterval');
    });
  }
  wrapMethod(window, 'requestAnimationFrame', (_original, _receiver, [task]) => {
    const frameInterval = depth < MAX_CHAIN_DEPTH ? 16 : 48;
    return scheduleTimer(task, frameInterval, false, (Math.floor(virtualNow() / frameInterval) + 1) * frameInterval);
  });
  wrapMethod(window, 'requestIdleCallback', (_original, _receiver, [task]) => {
    const getIdleDeadline = () => virtualNow() + 20;
    const run = (idleDeadline = getIdleDeadline()) => task({ didTimeout: false, timeRemaining: () => Math.max(0, idleDeadline - virtualNow()) });
    return scheduleTimer(() => run(), depth < MAX_CHAIN_DEPTH ? 1 : 100);
  });
  for (const name of ['clearTimeout', 'clearInterval', 'cancelAnimationFrame', 'cancelIdleCallback']) {
    wrapMethod(window, name, (_original, _receiver, [id]) => void timers.delete(Number(id)));
  }
  wrapMethod(Performance.prototype, 'now', virtualNow);
  wrapMethod(Date, 'now', (original) => original() + Math.floor(clockOffset));
  const dateNow = Date.now;
  window.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (original, args, target) => Reflect.construct(original, args.length ? args : [dateNow()], target),
  });
}

/**
 * Starts a wait window of `durationMs`. After the first window, slow timers that were set earlier are suspended, so
 * that fast scrolling does not trigger a pop-up or a carousel.
 * @param {number} [durationMs]
 */
export function startWaitWindow(durationMs = LOOKAHEAD_MS) {
  const start = virtualNow();
  const maxEnd = start + LOOKAHEAD_MS + 2 * durationMs;
  waitWindow = { start, end: start + durationMs, maxEnd, firstId: waitWindow.firstId || (waitWindow.maxEnd < 0 ? 0 : lastId + 1) };
}

/** Must be called before an action, so that the timers which the action sets count as new. */
export function markTimers() {
  waitWindow.firstId = lastId + 1;
}

/** Restarts the wait window from the current time, with the same timers counting as new. */
export function extendWaitWindow() {
  const { firstId } = waitWindow;
  startWaitWindow();
  waitWindow.firstId = firstId;
}

/** Cancels the timers that were set since `markTimers`, which may hold an action's deferred request. */
export function cancelNewTimers() {
  for (const id of timers.keys()) if (id >= waitWindow.firstId) timers.delete(id);
}

/** Whether a timer is set that neither repeats nor belongs to a chain that rearms itself. */
export function hasOneShotTimer() {
  return Boolean(findEarliestTimer((timer) => !timer.repeats && timer.depth < MAX_CHAIN_DEPTH && timer.delay <= MAX_LOAD_TIMER_DELAY));
}

export function hasAnyTimer() {
  return timers.size > 0;
}

/**
 * Runs the timers that are due within the wait window, without waiting for them.
 * @param {boolean} showsPlaceholder
 * @param {() => boolean} isInterrupted
 * @param {boolean} [isStepwise] Stop after each timer that may have begun to load something.
 */
export async function runDueTimers(showsPlaceholder, isInterrupted, isStepwise = true) {
  if (waitWindow.maxEnd < 0) startWaitWindow();
  const windowEnd = showsPlaceholder ? waitWindow.start + PLACEHOLDER_LOOKAHEAD_MS : waitWindow.end;
  const isShortTimer = (/** @type {Timer} */ timer) => !timer.repeats && timer.depth < MAX_CHAIN_DEPTH && timer.delay <= LOOKAHEAD_MS;
  const isEligible = (/** @type {Timer} */ timer) =>
    (timer.id >= waitWindow.firstId || timer.delay <= 300) &&
    (timer.dueTime <= windowEnd || (isShortTimer(timer) && timer.dueTime <= waitWindow.maxEnd));
  const yieldTime = virtualNow() + 250;
  let hasRun = false;
  for (let timer; (timer = findEarliestTimer(isEligible)); ) {
    const advanceMs = Math.max(0, timer.dueTime - virtualNow());
    for (const other of timers.values()) if (!isEligible(other) && (waitWindow.firstId || timer.dueTime > windowEnd)) other.dueTime += advanceMs;
    clockOffset += advanceMs;
    fireTimer(timer);
    hasRun = true;
    await yieldToTasks();
    if (isInterrupted() || (isStepwise && (isShortTimer(timer) || virtualNow() > yieldTime))) break;
  }
  return hasRun;
}

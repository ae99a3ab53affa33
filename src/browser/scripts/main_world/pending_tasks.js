// Tracks asynchronous work that shows as no request: bodies, workers, sockets and storage.
import { realNow, wrapMethod } from './virtual_time.js';

/** @type {Map<object, {startTime: number, timeoutMs: number}>} */
const pendingTasks = new Map();
/** @type {WeakMap<object, number>} */
const firstUseTimes = new WeakMap();
const nativeAddEventListener = EventTarget.prototype.addEventListener;
const nativeThen = Promise.prototype.then;

/** Monotonic counts of started requests and posted messages. */
export const activityCounts = { requests: 0, messages: 0 };

/** How long any work is awaited while the page shows a placeholder, in milliseconds. */
const PLACEHOLDER_TIMEOUT_MS = 5000;
/** Response bodies are awaited the longest, which also distinguishes them from other tasks. */
const BODY_TIMEOUT_MS = 5000;

/** @type {Map<object, number>} Workers and connections that may still send a message, with their start times. */
const openPeers = new Map();

/** @param {boolean} showsPlaceholder */
export function hasPendingTasks(showsPlaceholder) {
  for (const { startTime, timeoutMs } of pendingTasks.values()) {
    if (realNow() - startTime < (showsPlaceholder ? Math.max(PLACEHOLDER_TIMEOUT_MS, 3 * timeoutMs) : timeoutMs)) return true;
  }
  return false;
}

/** Whether a worker or connection is new enough that its next message may be the content. */
export function hasNewPeer() {
  return openPeers.values().some((startTime) => realNow() - startTime < PLACEHOLDER_TIMEOUT_MS);
}

export function hasOpenWork() {
  return pendingTasks.size > 0 || openPeers.size > 0;
}

export function isReadingBody() {
  return pendingTasks.values().some(({ timeoutMs }) => timeoutMs === BODY_TIMEOUT_MS);
}

/**
 * Whether `stream` was first used within the last second. An endless stream must not delay the load.
 * @param {object} stream
 */
function isRecentlyOpened(stream) {
  if (!firstUseTimes.has(stream)) firstUseTimes.set(stream, realNow());
  return realNow() - (firstUseTimes.get(stream) ?? 0) < 1000;
}

/**
 * @param {EventTarget} target
 * @param {string[]} endEvents
 * @param {number} timeoutMs
 */
function trackEvent(target, endEvents, timeoutMs) {
  if (!pendingTasks.has(target)) {
    for (const name of endEvents) nativeAddEventListener.call(target, name, () => pendingTasks.delete(target), { once: true });
  }
  pendingTasks.set(target, { startTime: realNow(), timeoutMs });
}

/**
 * @param {any} owner
 * @param {string[]} names
 * @param {number} timeoutMs
 */
function trackPromises(owner, names, timeoutMs, isStream = false) {
  for (const name of names) {
    wrapMethod(owner, name, (original, receiver, args) => {
      const promise = Reflect.apply(original, receiver, args);
      if (isStream && !isRecentlyOpened(receiver)) return promise;
      pendingTasks.set(promise, { startTime: realNow(), timeoutMs });
      const removeTask = () => void pendingTasks.delete(promise);
      nativeThen.call(promise, removeTask, removeTask);
      return promise;
    });
  }
}

/**
 * @param {any} owner
 * @param {string[]} names
 * @param {(receiver: any, result: any) => void} onCall
 */
export function afterCall(owner, names, onCall) {
  for (const name of names) {
    wrapMethod(owner, name, (original, receiver, args) => {
      const result = Reflect.apply(original, receiver, args);
      onCall(receiver, result);
      return result;
    });
  }
}

/** Awaits the end of each body that the page reads as a stream, by reading a copy of it. */
function trackStreamedBodies() {
  const descriptor = Object.getOwnPropertyDescriptor(Response.prototype, 'body');
  const clonedResponses = new WeakSet();
  wrapMethod(descriptor, 'get', (original, /** @type {Response} */ response, args) => {
    const isEndless = response.headers.get('content-type')?.includes('event-stream');
    if (response.url && !response.bodyUsed && !isEndless && !clonedResponses.has(response)) {
      clonedResponses.add(response);
      response.clone().blob();
    }
    return Reflect.apply(original, response, args);
  });
  if (descriptor) Object.defineProperty(Response.prototype, 'body', descriptor);
}

export function trackPendingTasks() {
  /** @type {any} */
  const globalScope = window;
  trackPromises(Response.prototype, ['json', 'text', 'arrayBuffer', 'blob', 'bytes'], BODY_TIMEOUT_MS);
  trackStreamedBodies();
  trackPromises(Blob.prototype, ['text', 'arrayBuffer'], 2000);
  trackPromises(ReadableStreamDefaultReader.prototype, ['read'], 400, true);
  trackPromises(globalScope.WebAssembly, ['compile', 'instantiate', 'compileStreaming', 'instantiateStreaming'], 4000);
  trackPromises(globalScope.SubtleCrypto?.prototype, ['decrypt', 'deriveKey', 'deriveBits', 'digest', 'importKey'], 2000);
  trackPromises(globalScope.CacheStorage?.prototype, ['open', 'match'], 1000);
  trackPromises(globalScope.Cache?.prototype, ['match', 'put'], 1000);
  trackPromises(globalScope.Scheduler?.prototype, ['postTask', 'yield'], 1000, true);
  trackPromises(FontFace.prototype, ['load'], 2000);
  afterCall(IDBFactory.prototype, ['open'], (_, request) => trackEvent(request, ['success', 'error'], 2000));
  afterCall(IDBDatabase.prototype, ['transaction'], (database, transaction) => {
    if (isRecentlyOpened(database)) trackEvent(transaction, ['complete', 'abort'], 1000);
  });
  afterCall(FileReader.prototype, ['readAsText', 'readAsArrayBuffer'], (reader) => trackEvent(reader, ['loadend'], 2000));

  const responseEvents = ['message', 'error', 'close'];
  const awaitResponse = (/** @type {EventTarget} */ peer) => isRecentlyOpened(peer) && trackEvent(peer, responseEvents, 600);
  afterCall(Worker.prototype, ['postMessage'], awaitResponse);
  afterCall(WebSocket.prototype, ['send'], awaitResponse);
  for (const name of ['Worker', 'WebSocket', 'EventSource']) {
    globalScope[name] = globalScope[name].prototype.constructor = new Proxy(globalScope[name], {
      construct(original, args, target) {
        /** @type {EventTarget} */
        const peer = Reflect.construct(original, args, target);
        trackEvent(peer, responseEvents, name === 'Worker' ? 600 : 1000);
        openPeers.set(peer, realNow());
        nativeAddEventListener.call(peer, 'close', () => openPeers.delete(peer));
        // A server with an initial message sends it right after the connection opens.
        nativeAddEventListener.call(peer, 'open', () => pendingTasks.has(peer) && trackEvent(peer, responseEvents, 250));
        return peer;
      },
    });
  }

  const removePeer = (/** @type {EventTarget} */ peer) => void (openPeers.delete(peer), pendingTasks.delete(peer));
  afterCall(Worker.prototype, ['terminate'], removePeer);
  afterCall(EventSource.prototype, ['close'], removePeer);

  afterCall(window, ['fetch'], () => activityCounts.requests++);
  afterCall(XMLHttpRequest.prototype, ['send'], () => activityCounts.requests++);
  // Frameworks split their rendering into tasks this way.
  afterCall(MessagePort.prototype, ['postMessage'], () => activityCounts.messages++);
  nativeAddEventListener.call(window, 'message', () => activityCounts.messages++);
}

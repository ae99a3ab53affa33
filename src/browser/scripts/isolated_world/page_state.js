// Reports what an idle document still waits for. The fields are those of `PageState` in Rust.
import { queryAll } from './dom.js';
import { findPlaceholder, isShortText, isSplashText, sampleText } from './placeholder.js';
import { queryMainWorld, listFiniteAnimations, MAX_PLACEHOLDER_ANIMATION_MS } from './load_wait.js';

/** A frame that is smaller than this, in pixels, is a tracker or a button. */
const MIN_FRAME_AREA = 5000;

/**
 * Parses the value of a `Refresh` header or `<meta>` element, as the HTML standard defines it.
 * @param {string} value
 */
function parseRefresh(value) {
  const match = /^\s*(\d+|(?=\.))[\d.]*(?:\s*[;,\s]\s*(?:url\s*=\s*)?["']?(.*?)["']?)?\s*$/is.exec(value);
  const url = match && URL.parse(match[2] || document.URL, document.baseURI);
  if (!url || !url.protocol.startsWith('http')) return null;
  const isReload = url.href.split('#')[0] === document.URL.split('#')[0];
  return { delaySeconds: Math.min(Number(match[1]), 1e6), isReload };
}

/** @param {string | null} header */
function findRefresh(header) {
  if (window !== top || location.protocol === 'file:') return null;
  const contents = queryAll('meta[http-equiv=refresh i]', [document]).map((meta) => meta.getAttribute('content'));
  const refreshes = [header, ...contents].flatMap((value) => parseRefresh(value ?? '') ?? []);
  return refreshes.sort((a, b) => a.delaySeconds - b.delaySeconds)[0] ?? null;
}

async function getPendingWork() {
  if ((await queryMainWorld('hasFiniteWork')) || listFiniteAnimations([document], MAX_PLACEHOLDER_ANIMATION_MS).length > 0) return 'finite';
  return (await queryMainWorld('hasEndlessWork')) ? 'endless' : 'none';
}

/**
 * @param {boolean} hasUnfinishedRequests Some request is pending or has failed.
 * @param {string | null} refreshHeader
 */
export async function getPageState(hasUnfinishedRequests, refreshHeader) {
  if (innerWidth * innerHeight < MIN_FRAME_AREA || !document.documentElement) return { shortText: '' };
  const pendingWork = await getPendingWork();
  const refresh = findRefresh(refreshHeader);
  const sample = sampleText();
  const isShort = isShortText(sample);
  const mayChange = hasUnfinishedRequests || pendingWork !== 'none' || refresh !== null;
  return {
    pendingWork,
    placeholder: mayChange ? findPlaceholder(sample) : 'none',
    isReadingBody: await queryMainWorld('isReadingBody'),
    awaitsLoadEvent: document.readyState !== 'complete' && (await queryMainWorld('listensForLoad')),
    // Fingerprinting scripts request WebGL too, on a canvas that they never attach.
    needsWebgl: await queryMainWorld(isSplashText(sample) ? 'wasDeniedWebGl' : 'showsDeniedCanvas'),
    refresh,
    title: document.title,
    shortText: isShort ? sample.visibleText : null,
    imageUrls: isShort ? [...document.images].slice(0, 20).map((image) => image.src.slice(0, 500)) : [],
  };
}

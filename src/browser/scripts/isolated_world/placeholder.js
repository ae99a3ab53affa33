// Recognizes what a page shows in place of content that has not arrived.
import { isVisible, listAncestors, listRoots, parseAlpha, queryAll } from './dom.js';

/** A page with fewer visible letters than this shows a spinner or nothing. */
const MAX_SPARSE_LETTERS = 32;
/** The most text of a splash screen or a "please wait" page. */
const MAX_SPLASH_LETTERS = 200;
/** The most text of a bot check. */
const MAX_SHORT_LETTERS = 1200;
const MAX_INDICATOR_LENGTH = 120;

/** A word that begins an indicator such as "Loading price" or "Price: loading", and the rest of it. */
const LOADING_LABEL =
  /(?:^|:\s*)(?:loading|fetching|initiali[sz]ing|redirecting|lädt|lade|laden|chargement|cargando|carregando|caricamento|ładowanie|yükleniyor|загрузка)(?![\p{L}-])(.*)$/isu;
/** After that word: an ellipsis, up to three more words, a percentage, or a remark on the delay. */
const INDICATOR_TAIL = /(…|\.\.\.|%\)?)$|^(\s+\p{L}+){0,3}\.?$|\b(please wait|(may|might|can) take)\b/iu;
/** A short progressive phrase with an ellipsis, such as "Checking stock…". */
const PROGRESS_LABEL = /(^|:\s*)\p{L}+(ing|ando)( \S+){0,3} ?(…|\.\.\.)$/iu;
const WAIT_PHRASE =
  /please wait|one moment|just a (moment|second)|(is|are|still) loading|(be|being) redirected|wird geladen|bitte warten|veuillez patienter|加[载載]中|[载載]入中|正在(加载|載入|跳转)|[请請]稍[候后等後]|読み込み中|로딩|불러오는 중/i;
const MOVED_PHRASE = /\b(moved|relocated|redirect\w*|forward(ed|ing)|(taken|taking you) to|new (address|home|location|site|url))\b/i;
const ELLIPSIS = /(…|\.\.\.)$/;
const SPINNER_NAME = /spin|load|skeleton|shimmer|placeholder|pulse/i;

/** @typedef {{visibleText: string, visibleLetters: number, hiddenLetters: number}} TextSample */

/** Yields each text node that is not blank or source code, with its trimmed text and its element. */
function* walkText() {
  for (const root of listRoots()) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = /** @type {Text} */ (walker.currentNode);
      const text = node.data.trim();
      const element = node.parentElement ?? /** @type {ShadowRoot} */ (root).host;
      if (text && !/^(script|style|noscript|title)$/.test(element.localName)) yield { text, element };
    }
  }
}

/**
 * Measures the text of the document, up to the first `MAX_SHORT_LETTERS` visible letters.
 * @returns {TextSample}
 */
export function sampleText() {
  const sample = { visibleText: '', visibleLetters: 0, hiddenLetters: 0 };
  for (const { text, element } of walkText()) {
    if (!isVisible(element)) {
      // A closed section is content that the page offers, not content that it withholds.
      if (!element.closest('details')) sample.hiddenLetters += text.length;
      continue;
    }
    sample.visibleLetters += text.length;
    if (!isShortText(sample)) break;
    sample.visibleText += `${text} `;
  }
  return sample;
}

/** @param {TextSample} sample */
export function isShortText(sample) {
  return sample.visibleLetters <= MAX_SHORT_LETTERS;
}

/** @param {TextSample} sample */
export function isSplashText(sample) {
  return sample.visibleLetters <= MAX_SPLASH_LETTERS;
}

/**
 * Whether a label stands alone, and is not a heading, a link, a table cell or part of a sentence.
 * @param {string} text
 * @param {Element} element
 */
function isStandaloneLabel(text, element) {
  const block = [element, ...listAncestors(element)].find((box) => getComputedStyle(box).display !== 'inline');
  const isBare = ELLIPSIS.test(text) || !text.includes(' ');
  const excluded = `a, code, pre, nav, label, option, th, dt, summary${ELLIPSIS.test(text) ? '' : ', h1, h2, h3, h4, h5, h6, button'}`;
  return (block?.textContent.trim().length ?? 0) <= MAX_INDICATOR_LENGTH && !element.closest(isBare ? excluded : `${excluded}, td, li`);
}

/**
 * @param {TextSample} sample
 * @returns {'explicit' | 'ambiguous' | null}
 */
function findLoadingText(sample) {
  const isSplash = isSplashText(sample);
  if (isSplash && WAIT_PHRASE.test(sample.visibleText)) return 'explicit';
  let isAmbiguous = isSplash && MOVED_PHRASE.test(sample.visibleText);
  for (const { text, element } of walkText()) {
    if (text.length > MAX_INDICATOR_LENGTH) continue;
    const tail = LOADING_LABEL.exec(text)?.[1];
    const hasWaitPhrase = WAIT_PHRASE.test(text);
    if ((tail === undefined && !hasWaitPhrase && !PROGRESS_LABEL.test(text)) || !isVisible(element)) continue;
    const isIndicator = tail === undefined ? hasWaitPhrase && (ELLIPSIS.test(text) || text.length < 16) : INDICATOR_TAIL.test(tail);
    if (isIndicator && isStandaloneLabel(text, element)) return 'explicit';
    isAmbiguous ||= !element.closest('a, code, pre, nav');
  }
  return isAmbiguous ? 'ambiguous' : null;
}

/**
 * Whether some text in the viewport overlaps `box`, which is then a background.
 * @param {Element} box
 */
function isBehindText(box) {
  return walkText()
    .filter(({ element }) => !box.contains(element) && isVisible(element))
    .take(20)
    .some(({ element }) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2)) && !element.contains(box);
    });
}

/**
 * Whether `box` is an opaque layer over the whole viewport with little text and no controls.
 * @param {Element} box
 */
function isSplashScreen(box) {
  const { position, zIndex, backgroundColor, backgroundImage } = getComputedStyle(box);
  // A page's opening banner is also positioned, but low in the stack.
  const isLayer = position === 'fixed' ? !(Number(zIndex) < 0) : position === 'absolute' && Number(zIndex) >= 10;
  if (!isLayer || !isVisible(box)) return false;
  const { width, height } = box.getBoundingClientRect();
  const alpha = parseAlpha(backgroundColor);
  const letterCount = box.textContent.replace(/\s+/g, '').length;
  return (
    width * height >= 0.9 * innerWidth * innerHeight &&
    (alpha >= 0.9 || backgroundImage !== 'none') &&
    letterCount <= MAX_SPLASH_LETTERS &&
    ![...box.querySelectorAll('a[href], button, input, select, iframe, [role=button]')].some(isVisible)
  );
}

function hasSplashScreen() {
  const topmost = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  // Hit testing skips a layer that ignores the pointer.
  const skipped = [...document.querySelectorAll('body > *, body > * > *')].slice(0, 200).filter((box) => {
    const { pointerEvents, zIndex } = getComputedStyle(box);
    return pointerEvents === 'none' && Number(zIndex) >= 10;
  });
  const hit = topmost ? [topmost, ...listAncestors(topmost)] : [];
  return hit.some((box) => isSplashScreen(box) && !isBehindText(box)) || skipped.some(isSplashScreen);
}

function hasSpinner() {
  const searchRoots = listRoots();
  const isSpinning = (/** @type {Animation} */ animation) => {
    const { effect } = animation;
    const target = effect instanceof KeyframeEffect && effect.getComputedTiming().endTime === Infinity && effect.target;
    const names = `${/** @type {CSSAnimation} */ (animation).animationName} ${target && target.getAttribute('class')}`;
    return target && SPINNER_NAME.test(names) && isVisible(target);
  };
  const indicators = queryAll('[aria-busy=true], [role=progressbar]:not([aria-valuenow]), progress:not([value])', searchRoots);
  return indicators.some(isVisible) || searchRoots.some((root) => root.getAnimations().some(isSpinning));
}

/**
 * Returns the strongest evidence that the document still lacks content.
 * @param {TextSample} sample
 * @returns {'explicit' | 'sparse' | 'ambiguous' | 'none'}
 */
export function findPlaceholder(sample) {
  const loadingText = findLoadingText(sample);
  if (loadingText === 'explicit' || (window === top && hasSplashScreen())) return 'explicit';
  const isMostlyHidden = isSplashText(sample) && sample.hiddenLetters > sample.visibleLetters;
  if (sample.visibleLetters < MAX_SPARSE_LETTERS || isMostlyHidden) return 'sparse';
  return loadingText || hasSpinner() ? 'ambiguous' : 'none';
}

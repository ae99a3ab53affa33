// Finds the controls that dismiss a dialog or expand a collapsed section.
import { queryAll, listAncestors, forceStyle, getScrollableAxes, isVisible, getRootScroller } from './dom.js';

const BUTTON_SELECTOR = 'button, [role=button], a, input[type=button], input[type=submit], label, [onclick], [class*=close i]';
const CLOSE_LABEL =
  /^[×✕✖⨯x]$|^(close|dismiss|skip)( (this|the))?( (dialog|window|popup|pop-up|modal|banner|message|notice|notification|overlay|ad|intro|tour|for now))?\W*$|\b(no,? thanks|not now|maybe later|remind me later|continue without)\b|^(later|schließen|fermer|cerrar|chiudi|关闭|關閉|跳过|稍后.{0,2}|閉じる|닫기|закрыть)$/i;
const CLOSE_ICON = /\b(close|dismiss|schließen|fermer|cerrar|chiudi)\b|关闭|關閉|閉じる|닫기|закрыть/i;
const REJECT_LABEL =
  /\b(reject|decline|deny|refuse|cancel|necessary|essential|without|ablehnen|refuser|rechazar|rifiuta)\b|拒绝|取消/i;
const ACKNOWLEDGE_LABEL = /^(ok(ay)?|got it|continue|continue (reading|to .*)|understood|知道了|我知道了|确定|好的?)[.!]?$/i;
const ACCEPT_LABEL = /\b(accept|agree|allow|akzeptieren|zustimmen|accepter|aceptar|accetta)|同意|接受|동의|принять/i;
const NAVIGATION_LABEL = /^$|manage|setting|option|preference|more|detail|purpose|partner|policy|subscri|sign|log ?in|pay/i;
const COOKIE_TEXT = /cookie|value your privacy|information on a device|datenschutz|куки|クッキー|쿠키|隐私/i;
/** A dialog about one of these is no cookie banner, even if it links to a cookie policy. */
const ACCOUNT_TEXT = /\b(approve|unsubscrib\w+|are you sure|cannot be undone|(delete|close|deactivate) (your|my|this) (?!cookie|browser))|注销|删除|退订|批准/i;
/** In a dialog that asks for a decision, "OK" and "Continue" make that decision. */
const CONFIRMATION_TEXT = /[?？]|\b(confirm|are you sure|cancel|cannot be undone)\b|确认|取消/i;

const EXPANDER_SELECTOR = [
  '[role=tab]:not([aria-selected=true], .active)',
  '[aria-expanded=false]:not([aria-haspopup]:not([aria-haspopup=false]), [role=combobox], [role=menuitem])',
  ':is([data-toggle], [data-bs-toggle]):is([data-toggle=tab], [data-bs-toggle=tab], .collapsed):not(.active)',
  ':is(button, [onclick]):is([class*=accordion i], [class*=collapsible i], [class*=tablink i]):not([aria-expanded], .active)',
].join();
const SHOW_MORE_LABEL = /^(read|show|see|view|load) (more|all|full\b.*)\W*$|^expand\b|^(展开|阅读全文|查看更多|显示更多|加载更多)/i;
const NEXT_SLIDE_LABEL = /\b(next|below)\b|下一[张个]/i;

/** @type {WeakSet<Element>} */
const clickedControls = new WeakSet();

/** @param {Element} element */
function getLabel(element) {
  const text = element instanceof HTMLInputElement ? element.value : element.textContent;
  return (text ?? '').trim().replace(/\s+/g, ' ').slice(0, 80);
}

/** @param {Element} element */
function getNameAttributes(element) {
  return `${element.ariaLabel ?? ''} ${element.getAttribute('title') ?? ''} ${element.getAttribute('class') ?? ''}`;
}

/**
 * Whether `element` is enabled and visible, and a click on it neither navigates nor submits a form.
 * @param {Element} element
 */
function isSafeToClick(element) {
  const href = element.closest('a')?.getAttribute('href')?.trim();
  const form = element.matches('button:not([type=button]), [type=submit]') && element.closest('form');
  const staysOnPage = !href || /^(#(?![/!])|javascript:)/i.test(href);
  return staysOnPage && (!form || form.getAttribute('method') === 'dialog') && !element.matches(':disabled, [aria-disabled=true]') && isVisible(element);
}

/** @param {Element} element */
function findOverlay(element) {
  return [element, ...listAncestors(element)].find((box) => box.matches(':modal') || getComputedStyle(box).position === 'fixed');
}

/**
 * @param {Element} control
 * @param {boolean} isOverlayFrame This whole document is the content of a fixed-position frame.
 */
function getDialogText(control, isOverlayFrame) {
  return /** @type {HTMLElement | undefined} */ (isOverlayFrame ? document.body : findOverlay(control))?.innerText ?? '';
}

/**
 * @param {Element} control
 * @param {boolean} isOverlayFrame
 */
export function isCookieControl(control, isOverlayFrame) {
  const text = getDialogText(control, isOverlayFrame);
  const mentionsOnlyPolicy = !COOKIE_TEXT.test(text.replace(/(cookie|privacy) (policy|notice|statement)|隐私政策/gi, ''));
  return COOKIE_TEXT.test(text) && !ACCOUNT_TEXT.test(text) && !(mentionsOnlyPolicy && CONFIRMATION_TEXT.test(text));
}

/**
 * Returns a control that dismisses a banner or dialog. Only cookie prompts are answered, since cookies are discarded
 * with the sandbox, and consent is given only if it cannot be refused.
 * @param {boolean} isOverlayFrame
 */
export function findDismissControl(isOverlayFrame) {
  const findDialog = (/** @type {Element} */ control) => (isOverlayFrame ? document.body : findOverlay(control));
  /** @type {((control: Element) => boolean)[]} */
  const matchers = [
    (control) => REJECT_LABEL.test(getLabel(control)) && isCookieControl(control, isOverlayFrame),
    (control) => CLOSE_LABEL.test(getLabel(control)) || (getLabel(control).length < 2 && CLOSE_ICON.test(getNameAttributes(control).replaceAll('_', ' '))),
    (control) => ACKNOWLEDGE_LABEL.test(getLabel(control)) && (isCookieControl(control, isOverlayFrame) || !CONFIRMATION_TEXT.test(getDialogText(control, isOverlayFrame))),
    (control) => ACCEPT_LABEL.test(getLabel(control)) && isCookieControl(control, isOverlayFrame),
    (control) => control.localName === 'button' && !NAVIGATION_LABEL.test(getLabel(control)) && /cookie/i.test(getDialogText(control, isOverlayFrame)),
  ];
  const controls = queryAll(BUTTON_SELECTOR).filter((control) => !clickedControls.has(control));
  for (const matcher of matchers) {
    const match = controls.findLast((control) => matcher(control) && isSafeToClick(control) && findDialog(control) && isOnTop(control));
    if (match) return (clickedControls.add(match), match);
  }
  return null;
}

/** @param {Element} control */
function isOnTop(control) {
  const { x, y, width, height } = control.getBoundingClientRect();
  const root = /** @type {Document} */ (control.getRootNode());
  return control.contains(root.elementFromPoint(x + width / 2, y + height / 2));
}

/** Removes the scroll lock of a dialog that a person could answer but that was not dismissed. */
export function removeScrollLock() {
  const body = document.body;
  const isFixed = body && getComputedStyle(body).position === 'fixed';
  if (!body || (getScrollableAxes(getRootScroller()).y && !isFixed)) return;
  const isDialogControl = (/** @type {Element} */ control) => {
    const overlay = isVisible(control) && isOnTop(control) && findOverlay(control);
    return overlay && overlay !== body && (control.localName === 'iframe' || getLabel(overlay).length > getLabel(control).length);
  };
  if (!queryAll('button, [role=button], input[type=submit], iframe').some(isDialogControl)) return;
  if (isFixed) forceStyle(body, 'position', 'static');
  for (const root of [document.documentElement, body]) forceStyle(root, 'overflow-y', root === body ? 'visible' : 'auto');
  forceStyle(body, 'overflow-x', 'visible');
}

/** @param {Element} control */
function isNextSlideControl(control) {
  const label = `${getLabel(control).length < 12 ? getLabel(control) : ''} ${getNameAttributes(control).replaceAll('_', ' ')}`;
  return NEXT_SLIDE_LABEL.test(label);
}

/** Returns the controls of tabs, accordions and slides, excluding those of the site's menus. */
function listExpanders() {
  const togglesHiddenInput = (/** @type {Element} */ label) => {
    const input = label instanceof HTMLLabelElement && label.control;
    return input instanceof HTMLInputElement && /radio|checkbox/.test(input.type) && !input.checked && !input.form && !isVisible(input);
  };
  const isExpander = (/** @type {Element} */ control) =>
    control.matches(EXPANDER_SELECTOR) || togglesHiddenInput(control) || SHOW_MORE_LABEL.test(getLabel(control)) || isNextSlideControl(control);
  return queryAll(`${EXPANDER_SELECTOR}, button, [role=button], label, a[href^="#"], a:not([href])`).filter(
    (control) =>
      !clickedControls.has(control) &&
      isExpander(control) &&
      isSafeToClick(control) &&
      (control.role === 'tab' || !control.closest('nav, [role=navigation], [role=banner], body > header')),
  );
}

export function countExpanders() {
  return listExpanders().length;
}

/** @type {Element | undefined} */
let lastExpander;

/**
 * Returns the next control to click. A "next slide" or "load more" control is repeated while it reveals text.
 * @param {boolean} hasNewText Whether the previous click revealed text.
 */
export function findNextExpander(hasNewText) {
  if (lastExpander && hasNewText && (isNextSlideControl(lastExpander) || /^load|加载/i.test(getLabel(lastExpander)))) clickedControls.delete(lastExpander);
  const remaining = listExpanders();
  lastExpander = remaining.find((control) => !isNextSlideControl(control)) ?? remaining[0];
  if (lastExpander) clickedControls.add(lastExpander);
  return lastExpander ?? null;
}

/**
 * Focuses `field` for typing, or selects an option. Returns null if `field` cannot take `value`.
 * @param {HTMLElement} field
 * @param {string} value
 * @returns {boolean | null} Whether the value is still to be typed.
 */
export function prepareField(field, value) {
  if (field instanceof HTMLSelectElement) {
    const option = [...field.options].find((option) => option.value === value || option.label.trim() === value);
    if (!option) return null;
    option.selected = true;
    for (const eventType of ['input', 'change']) field.dispatchEvent(new Event(eventType, { bubbles: true }));
    return false;
  }
  if (!field.matches(':read-write')) return null;
  field.focus();
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
  else getSelection()?.selectAllChildren(field);
  return true;
}

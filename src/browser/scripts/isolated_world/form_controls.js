// Measures the text of form controls, which has no layout boxes in a snapshot.

const TEXT_INPUT_TYPES = /^(text|search|url|tel|email|number|date|time|month|week|datetime-local|submit|button|reset)$/;

/** @type {OffscreenCanvasRenderingContext2D | null | undefined} */
let measureContext;

/** @param {HTMLElement} field */
function getFieldText(field) {
  if (field instanceof HTMLSelectElement) return field.size > 1 || field.multiple ? '' : (field.selectedOptions[0]?.label ?? '');
  if (field instanceof HTMLOptionElement) return field.label;
  if (field instanceof HTMLInputElement && !TEXT_INPUT_TYPES.test(field.type)) return '';
  return /** @type {HTMLInputElement} */ (field).value;
}

/**
 * Returns the whole words at the start of `line` that fit into `availableWidth`.
 * @param {string} line
 * @param {number} availableWidth
 * @param {(text: string) => number} measureWidth
 */
function truncateToWidth(line, availableWidth, measureWidth) {
  if (line.length < 2000 && measureWidth(line) <= availableWidth + 2) return line;
  let end = 0;
  while (end < Math.min(line.length, 2000) && measureWidth(line.slice(0, end + 1)) <= availableWidth) end++;
  return line.slice(0, end).toWellFormed().replace(/\s\S*$/, '');
}

/**
 * Returns the visible text of `field`, its rectangle within `field`, and the clipped remainder.
 * @param {HTMLElement} field
 */
export function describeField(field) {
  const value = getFieldText(field);
  const showsPlaceholder = !value && field.matches(':placeholder-shown');
  const fullText = showsPlaceholder ? (field.getAttribute('placeholder') ?? '') : value;
  if (!fullText.trim() || !field.checkVisibility() || !(measureContext ??= new OffscreenCanvas(1, 1).getContext('2d'))) return undefined;
  const style = getComputedStyle(field);
  const textStyle = showsPlaceholder ? getComputedStyle(field, '::placeholder') : style;
  const fontSize = parseFloat(textStyle.fontSize);
  measureContext.font = `${textStyle.fontStyle} ${textStyle.fontWeight} ${fontSize}px ${textStyle.fontFamily}`;
  measureContext.letterSpacing = textStyle.letterSpacing === 'normal' ? '0px' : textStyle.letterSpacing;
  const measureWidth = (/** @type {string} */ text) => measureContext?.measureText(text).width ?? Infinity;
  const [top, right, bottom, left] = [style.paddingTop, style.paddingRight, style.paddingBottom, style.paddingLeft].map(parseFloat);
  const indent = parseFloat(textStyle.textIndent) * (textStyle.textIndent.endsWith('%') ? field.clientWidth / 100 : 1);
  const availableWidth = field.clientWidth - left - right - indent;
  const availableHeight = field.clientHeight - top - bottom;
  const height = fontSize * 1.15;
  const isTextArea = field instanceof HTMLTextAreaElement;
  const lineHeight = isTextArea ? parseFloat(textStyle.lineHeight) || height : availableHeight;

  let text = truncateToWidth(fullText.split('\n').find((row) => row.trim()) ?? '', availableWidth, measureWidth);
  const width = measureWidth(text);
  if (isTextArea && (style.overflowY !== 'hidden' || field.scrollHeight <= field.clientHeight + 1) && field.scrollWidth <= field.clientWidth + 1) text = fullText;
  else if (isTextArea && !fullText.startsWith(text)) text = '';
  const isMasked = textStyle.getPropertyValue('-webkit-text-security') !== 'none';
  if (isMasked || indent < -left || availableHeight < fontSize * 0.6 || availableWidth < fontSize / 2 || width < text.split('\n')[0].slice(0, 8).length) text = '';

  const alignment = /center/.test(style.textAlign) ? 0.5 : /right|end/.test(style.textAlign) !== (style.direction === 'rtl') ? 1 : 0;
  const x = field.clientLeft + left + indent + (availableWidth - width) * alignment;
  const y = field.clientTop + top + (lineHeight - height) / 2;
  const inheritsVisibility = textStyle.opacity === style.opacity && textStyle.visibility === 'visible' && textStyle.display !== 'none';
  return { text, rest: fullText.slice(text.length), rect: { x, y, width, height }, fill: inheritsVisibility ? textStyle.webkitTextFillColor : '' };
}

/**
 * Like `describeField`, for an SVG `<use>` that references a `<text>` without child elements.
 * @param {SVGUseElement} useElement
 */
export function describeSvgUse(useElement) {
  const [path, id] = useElement.href.baseVal.split('#');
  const original = !path && id && /** @type {Document} */ (useElement.getRootNode()).getElementById(id);
  if (!(original instanceof SVGTextElement) || original.childElementCount > 0) return undefined;
  const { width, height } = useElement.getBoundingClientRect();
  return { text: original.textContent, rest: '', rect: { x: 0, y: 0, width, height }, fill: '' };
}

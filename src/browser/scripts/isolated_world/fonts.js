// Checks that a web font draws the right letters, by comparing each glyph with the system fonts.

const GLYPH_GRID_SIZE = 11;
const FONT_SIZE_PX = 40;
const REFERENCE_FONTS = ['40px sans-serif', '40px serif', 'bold 40px sans-serif', 'italic 40px serif', '40px monospace'];
const ALPHABET = [...'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789'];
/** Further letters are checked for painted pixels, but not for shape. */
const MAX_SAMPLED_LETTERS = 96;
/** A glyph matches its letter above this similarity, whose maximum is 1. */
const MIN_SIMILARITY = 0.7;

/** @typedef {{shape: Float32Array, legible: boolean, advance: number}} Glyph */

/** @type {Map<string, Float32Array>[]} */
const referenceShapes = REFERENCE_FONTS.map(() => new Map());
/** @type {OffscreenCanvasRenderingContext2D | undefined} */
let glyphContext;

/**
 * Returns the bitmap of each of `letters`, stretched to the glyph grid and normalized to unit variance.
 * @param {string} font
 * @param {string[]} letters
 * @returns {Glyph[]}
 */
function rasterizeGlyphs(font, letters) {
  glyphContext ??= /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true }));
  const context = glyphContext;
  const pitch = GLYPH_GRID_SIZE + 2;
  context.canvas.width = GLYPH_GRID_SIZE;
  context.canvas.height = pitch * letters.length;
  context.font = font;
  const metrics = letters.map((letter, index) => {
    const measured = context.measureText(letter);
    const width = measured.actualBoundingBoxLeft + measured.actualBoundingBoxRight;
    const height = measured.actualBoundingBoxAscent + measured.actualBoundingBoxDescent;
    const [boxWidth, boxHeight] = [Math.max(width, height / 2, 1), Math.max(height, width / 2, 1)];
    context.setTransform(GLYPH_GRID_SIZE / boxWidth, 0, 0, GLYPH_GRID_SIZE / boxHeight, GLYPH_GRID_SIZE / 2, pitch * index + GLYPH_GRID_SIZE / 2);
    context.fillText(letter, measured.actualBoundingBoxLeft - width / 2, measured.actualBoundingBoxAscent - height / 2);
    return { extent: Math.max(width, height), advance: measured.width };
  });
  const { data } = context.getImageData(0, 0, GLYPH_GRID_SIZE, pitch * letters.length);
  return metrics.map(({ extent, advance }, index) => {
    const shape = new Float32Array(GLYPH_GRID_SIZE * GLYPH_GRID_SIZE);
    let mean = 0;
    for (let offset = 0; offset < shape.length; offset++) mean += (shape[offset] = data[(index * pitch * GLYPH_GRID_SIZE + offset) * 4 + 3] / 255) / shape.length;
    for (let offset = 0; offset < shape.length; offset++) shape[offset] -= mean;
    const norm = Math.sqrt(computeSimilarity(shape, shape)) || 1;
    for (let offset = 0; offset < shape.length; offset++) shape[offset] /= norm;
    return { shape, advance, legible: mean > 0.02 && mean < 0.9 && extent > FONT_SIZE_PX / 5 };
  });
}

/**
 * @param {Float32Array} a
 * @param {Float32Array} b
 */
function computeSimilarity(a, b) {
  let sum = 0;
  for (let offset = 0; offset < a.length; offset++) sum += a[offset] * b[offset];
  return sum;
}

/**
 * Returns the shapes of `letters` in `REFERENCE_FONTS[font]`.
 * @param {number} font
 * @param {string[]} letters
 */
function getReferenceShapes(font, letters) {
  const cache = referenceShapes[font];
  const uncached = [...new Set(letters)].filter((letter) => !cache.has(letter));
  if (uncached.length > 0) rasterizeGlyphs(REFERENCE_FONTS[font], uncached).forEach(({ shape }, index) => cache.set(uncached[index], shape));
  return letters.map((letter) => /** @type {Float32Array} */ (cache.get(letter)));
}

/**
 * Returns the similarity of each glyph to its letter. Reference fonts are tried only until one matches.
 * @param {string[]} letters
 * @param {Glyph[]} glyphs
 */
function computeBestSimilarities(letters, glyphs) {
  const best = letters.map(() => -1);
  for (const usesUpperCase of [false, true]) {
    for (let font = 0; font < REFERENCE_FONTS.length; font++) {
      const unmatched = [...letters.keys()].filter((index) => glyphs[index].legible && best[index] <= MIN_SIMILARITY);
      const shapes = getReferenceShapes(font, unmatched.map((index) => (usesUpperCase ? letters[index].toUpperCase() : letters[index])));
      unmatched.forEach((index, offset) => (best[index] = Math.max(best[index], computeSimilarity(glyphs[index].shape, shapes[offset]))));
    }
  }
  return best;
}

/**
 * Returns the letters that are drawn blank or as other letters, or all `letters` if few are recognized.
 * @param {string[]} letters
 * @param {Glyph[]} glyphs
 */
function findMismatchedLetters(letters, glyphs) {
  const sample = letters.slice(0, MAX_SAMPLED_LETTERS);
  const similarities = computeBestSimilarities(sample, glyphs);
  const mismatched = new Set(letters.filter((_, index) => !glyphs[index].legible));
  // A letter that the system has no font for cannot be compared with anything.
  const [missingGlyph, ...shapes] = getReferenceShapes(0, ['\u0378', ...sample]);
  const compared = [...sample.keys()].filter((index) => glyphs[index].legible && computeSimilarity(missingGlyph, shapes[index]) < 0.999);
  const dissimilar = compared.filter((index) => similarities[index] <= MIN_SIMILARITY);
  // If most letters match, only those with a very low similarity are suspect.
  const suspects = dissimilar.length < compared.length / 2 ? dissimilar.filter((index) => similarities[index] < 0.5) : dissimilar;
  const candidates = suspects.length > 0 ? [...new Set([...ALPHABET, ...sample])] : [];
  const fonts = [0, 1].map((font) => getReferenceShapes(font, candidates));
  let unrecognizedCount = 0;
  for (const index of suspects) {
    const scores = candidates.map((_, candidate) => Math.max(...fonts.map((shapes) => computeSimilarity(glyphs[index].shape, shapes[candidate]))));
    const higherScores = scores.filter((score) => score > similarities[index] + 0.02);
    if (higherScores.length > 4) unrecognizedCount++;
    if (Math.max(...higherScores) > Math.max(0.85, similarities[index] + 0.4)) mismatched.add(sample[index]);
  }
  return compared.length >= 6 && unrecognizedCount > compared.length * 0.55 ? new Set(letters) : mismatched;
}

/**
 * Returns those of `words` that are not legible in the given font.
 * @param {string} face Style and weight.
 * @param {string} family
 * @param {string[]} words
 */
export function findUnreadableWords(face, family, words) {
  const extractLetters = (/** @type {string} */ word) => word.match(/[\p{Lu}\p{Ll}\p{Lo}\p{Nd}]/gu) ?? [];
  const letters = [...new Set(words.flatMap(extractLetters))];
  if (letters.length === 0) return [];
  const font = `${face} ${FONT_SIZE_PX}px ${family}`;
  /** @type {Glyph[]} */
  const glyphs = [];
  for (let start = 0; start < letters.length; start += 512) glyphs.push(...rasterizeGlyphs(font, letters.slice(start, start + 512)));
  const mismatched = findMismatchedLetters(letters, glyphs);
  const advances = new Map(letters.map((letter, index) => [letter, glyphs[index].advance]));
  rasterizeGlyphs(font, [' ']);
  // A ligature can replace a whole word with an icon or a blank.
  const isReplaced = (/** @type {string} */ word) => {
    if (!/^[\w.,;:!?-]{4,}$/.test(word) || !glyphContext) return false;
    const expected = extractLetters(word).reduce((sum, letter) => sum + (advances.get(letter) ?? 0), 0);
    const { actualBoundingBoxLeft, actualBoundingBoxRight } = glyphContext.measureText(word);
    return actualBoundingBoxLeft + actualBoundingBoxRight < expected * 0.6;
  };
  return words.filter((word) => extractLetters(word).some((letter) => mismatched.has(letter)) || isReplaced(word));
}

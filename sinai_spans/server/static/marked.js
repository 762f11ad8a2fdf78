// A text with its spans marked. Offsets count code points.
import { element } from "./dom.js";

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
// A word with signs for letters, as in f*ck or $crub. Stars at its edges are not part of it, since they may be Markdown's.
const DISGUISED = /[\p{L}\p{N}@$#]+(?:\*+[\p{L}\p{N}@$#]+)*/gu;
const SIGN = /[*@$#]/;
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

// The places, in UTF-16 units, at which the browser would begin a new word inside a disguised one.
function insideDisguises(text) {
  const places = new Set();
  for (const { 0: word, index } of text.matchAll(DISGUISED)) {
    for (let at = 1; at < word.length; at++) {
      if (SIGN.test(word[at - 1]) || SIGN.test(word[at])) places.add(index + at);
    }
  }
  return places;
}

// The browser's words, cut again at the edges of `spans` so that those can be shown exactly.
export function splitWords(text, spans) {
  const cuts = new Set(spans.flatMap((span) => [span.start, span.end]));
  const joins = insideDisguises(text);
  const words = [];
  let at = 0;
  let word = null;
  for (const { segment, index } of segmenter.segment(text)) {
    if (!joins.has(index)) word = null;
    for (const character of segment) {
      if (/\s/.test(character)) word = null;
      else if (word && !cuts.has(at)) word.end++;
      else {
        word = { start: at, end: at + 1 };
        words.push(word);
      }
      at++;
    }
  }
  return words;
}

export const overlaps = (one, other) => one.start < other.end && other.start < one.end;

// The style sheet draws the note, so copying leaves it out. It runs in the direction of the letter before it.
function tag(note, markedText) {
  const lastLetter = markedText.match(/\p{L}/gu)?.at(-1);
  const made = element("span", { className: "tag" });
  made.dataset.note = note;
  if (lastLetter) made.dataset.after = RIGHT_TO_LEFT.test(lastLetter) ? "rtl" : "ltr";
  return made;
}

// Fills `paragraph`, and returns an element for each word. The spans are in order.
export function drawMarked(paragraph, characters, words, spans, noteOf) {
  const slice = (start, end) => characters.slice(start, end).join("");
  const pieces = document.createDocumentFragment();
  let [position, next, mark] = [0, 0, null];
  const nodes = words.map((word, index) => {
    while (spans[next]?.end <= word.start) next++;
    const span = spans[next]?.start < word.end ? spans[next] : null;
    (mark ?? pieces).append(slice(position, word.start));
    if (span) mark ??= pieces.appendChild(element("mark"));
    const node = (mark ?? pieces).appendChild(element("span", { className: "word" }, slice(word.start, word.end)));
    if (span && !(words[index + 1]?.start < span.end)) {
      mark.append(tag(noteOf(span), mark.textContent));
      mark = null;
    }
    position = word.end;
    return node;
  });
  pieces.append(slice(position));
  paragraph.replaceChildren(pieces);
  return nodes;
}

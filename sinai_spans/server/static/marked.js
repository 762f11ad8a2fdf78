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

// Fills `paragraph`, and returns an element for each word. The spans are in the order of their starts, and may overlap.
export function drawMarked(paragraph, characters, words, spans, noteOf) {
  const slice = (start, end) => characters.slice(start, end).join("");
  const pieces = document.createDocumentFragment();
  const parents = [pieces];
  let open = []; // the spans that have begun and not ended, the innermost first
  let position = 0;
  let next = 0;
  const nodes = words.map((word, index) => {
    parents.at(-1).append(slice(position, word.start));
    for (; spans[next]?.start < word.end; next++) {
      if (spans[next].end <= word.start) continue;
      open.unshift(spans[next]);
      parents.push(parents.at(-1).appendChild(element("mark")));
    }
    const node = parents.at(-1).appendChild(element("span", { className: "word" }, slice(word.start, word.end)));
    const goesOn = (span) => words[index + 1]?.start < span.end;
    for (const span of open.filter((span) => !goesOn(span))) {
      const mark = parents.pop();
      mark.append(tag(noteOf(span), mark.textContent));
    }
    open = open.filter(goesOn);
    position = word.end;
    return node;
  });
  pieces.append(slice(position));
  paragraph.replaceChildren(pieces);
  return nodes;
}

// The stretches of text between one edge of a span and the next, for a text that is not edited word by word.
export function betweenEdges(spans) {
  const edges = [...new Set(spans.flatMap((span) => [span.start, span.end]))].sort((one, other) => one - other);
  return edges.slice(1).map((end, index) => ({ start: edges[index], end }));
}

// One post of the queue, whose spans are edited a word at a time. Offsets count code points.
import { element, labelName } from "./dom.js";

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

// The browser's words, cut again at the model's spans so that those can be shown exactly.
function splitWords({ text, spans }) {
  const cuts = new Set(spans.flatMap((span) => [span.start, span.end]));
  const words = [];
  let at = 0;
  for (const { segment } of segmenter.segment(text)) {
    let word = null;
    for (const character of segment) {
      if (/\s/.test(character)) word = null;
      else if (word && !cuts.has(at)) word.end++;
      else words.push((word = { start: at, end: at + 1 }));
      at++;
    }
  }
  return words;
}

// A selection that only reaches a word's edge does not hold it.
function isSelected({ firstChild: text }, range) {
  const atEdge = (range.endContainer === text && !range.endOffset) || (range.startContainer === text && range.startOffset === text.length);
  return range.intersectsNode(text) && !atEdge;
}

export class Editor {
  constructor(post, labels, { changed, step }) {
    Object.assign(this, { post, labels, changed, step });
    this.characters = Array.from(post.text);
    this.words = splitWords(post);
    this.cursor = this.anchor = Math.max(this.words.findIndex((word) => this.spanAt(word)), 0);
    this.text = element("p", { className: "post", dir: "auto", role: "group", ariaLabel: `Words of row ${post.row}` });
    this.controls = element("div", { className: "controls" });
    const verdict = post.toxic ? "flagged" : "not flagged";
    const heading = element("p", { className: "note" }, `Row ${post.row} · ${verdict} · score ${post.score.toFixed(2)}`);
    this.root = element("li", {}, heading, this.text, this.controls);
    this.text.addEventListener("click", (event) => this.onClick(event));
    this.text.addEventListener("keydown", (event) => this.onKey(event));
    this.render();
  }

  slice(start, end) {
    return this.characters.slice(start, end).join("");
  }

  spanAt(word) {
    return this.post.spans.find((span) => span.start < word.end && word.start < span.end);
  }

  render() {
    const pieces = document.createDocumentFragment();
    let [position, open, mark] = [0, null, null];
    this.nodes = this.words.map((word) => {
      const span = this.spanAt(word);
      (span && span === open ? mark : pieces).append(this.slice(position, word.start));
      if (span && span !== open) {
        mark = pieces.appendChild(element("mark"));
        mark.dataset.note = labelName(span.label);
      }
      [position, open] = [word.end, span];
      const state = { className: "word", role: "checkbox", ariaChecked: String(Boolean(span)), tabIndex: -1 };
      return (span ? mark : pieces).appendChild(element("span", state, this.slice(word.start, word.end)));
    });
    pieces.append(this.slice(position));
    this.text.replaceChildren(pieces);
    this.showCursor();
    this.accept = element("button", { className: "accept", onclick: () => this.setAccepted(!this.post.accepted) });
    this.controls.replaceChildren(...this.post.spans.map((span) => this.spanControls(span)), this.accept);
    this.showAccepted();
  }

  spanControls(span) {
    const words = this.slice(span.start, span.end);
    const choices = this.labels.map((label) => new Option(labelName(label), label, false, label === span.label));
    const choice = element("select", { ariaLabel: `Label of ${words}` }, ...choices);
    choice.onchange = () => {
      span.label = choice.value;
      this.text.querySelectorAll("mark")[this.post.spans.indexOf(span)].dataset.note = labelName(span.label);
      this.changed();
    };
    const onclick = () => this.setSpans(this.post.spans.filter((other) => other !== span));
    const remove = element("button", { ariaLabel: `Remove ${words}`, onclick }, "Remove");
    return element("span", { className: "span" }, element("q", {}, words), choice, remove);
  }

  showCursor() {
    const [first, last] = this.chosen();
    this.nodes.forEach((node, index) => {
      node.tabIndex = index === this.cursor ? 0 : -1;
      node.classList.toggle("chosen", first < last && first <= index && index <= last);
    });
  }

  showAccepted() {
    this.accept.ariaPressed = String(this.post.accepted);
    this.accept.textContent = this.post.accepted ? "✓ Accepted" : "Accept";
  }

  chosen() {
    return [Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor)];
  }

  focus() {
    (this.nodes[this.cursor] ?? this.accept).focus();
  }

  setAccepted(accepted) {
    this.post.accepted = accepted;
    this.showAccepted();
    this.changed();
  }

  setSpans(spans) {
    this.post.spans = spans.sort((one, other) => one.start - other.start);
    this.anchor = this.cursor;
    this.render();
    this.focus();
    this.changed();
  }

  // One marked word clears its span. Anything else becomes a span, in place of those that it overlaps.
  toggle() {
    const [first, last] = this.chosen();
    const range = { start: this.words[first].start, end: this.words[last].end };
    const old = this.spanAt(range);
    const kept = this.post.spans.filter((span) => span.end <= range.start || range.end <= span.start);
    this.setSpans(old && first === last ? kept : [...kept, { ...range, label: old?.label ?? this.labels[0] }]);
  }

  onClick({ target }) {
    const selection = getSelection();
    const range = selection.isCollapsed ? null : selection.getRangeAt(0);
    const hit = this.nodes.map((node) => (range ? isSelected(node, range) : node === target));
    if (!hit.includes(true)) return;
    [this.anchor, this.cursor] = [hit.indexOf(true), hit.lastIndexOf(true)];
    selection.removeAllRanges();
    this.toggle();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const last = this.words.length - 1;
    const to = { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: last }[event.key];
    if (to !== undefined) {
      this.cursor = Math.min(Math.max(to, 0), last);
      if (!event.shiftKey) this.anchor = this.cursor;
      this.showCursor();
      this.focus();
    } else if (event.key === " ") this.toggle();
    else if (event.key === "ArrowUp") this.step(-1);
    else if (event.key === "ArrowDown") this.step(1);
    else if (event.key === "Enter") {
      this.setAccepted(true);
      this.step(1);
    } else return;
    event.preventDefault();
  }
}

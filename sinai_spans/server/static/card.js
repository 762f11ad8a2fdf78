// One post of the queue. Clicking, dragging and the arrow keys only choose words; a label or a key then marks them.
import { button, element, labelName } from "./dom.js";
import { drawMarked, overlaps, splitWords } from "./marked.js";
import { reasonText, scoreText, wording } from "./wording.js";

const CELLS_SHOWN = 6;
const cell = ([name, value]) => element("div", {}, element("dt", { dir: "auto" }, name), element("dd", { dir: "auto" }, value));
const chip = (text, kind = "") => element("span", { className: `chip ${kind}` }, text);

function cellLists(cells) {
  const list = (part) => element("dl", { className: "cells" }, ...part.map(cell));
  const rest = cells.slice(CELLS_SHOWN);
  const more = element("details", {}, element("summary", {}, `${rest.length} more`), list(rest));
  return [cells.length > 0 && list(cells.slice(0, CELLS_SHOWN)), rest.length > 0 && more].filter(Boolean);
}

// Says why a post's spans are not those of the model.
function spansChip(review, index) {
  const { decision, isEdited } = review.judgements[index];
  if (decision === "clean" || !review.differsFromModel(index)) return "";
  if (!decision) return chip("spans edited, but they teach nothing until you judge the post", "rule");
  return chip(isEdited ? "spans edited" : "spans as you judged them");
}

export class Card {
  choice = null; // the words at which the choice began and ends: { anchor, cursor }

  constructor(review, index, decide) {
    Object.assign(this, { review, index, post: review.posts[index] });
    this.characters = Array.from(this.post.text);
    this.text = element("p", { className: "post", dir: "auto" });
    this.chips = element("p", { className: "chips" });
    this.wording = wording(review.content.scoring);
    this.buttons = ["toxic", "clean"].map((value) => {
      const key = value[0].toUpperCase();
      return button(this.wording[value], key, { value, className: value, onclick: () => decide(this, value) });
    });
    const name = `Row ${this.post.row}`;
    const head = element("div", { className: "head" }, element("h3", {}, name), ...cellLists(this.post.cells));
    const foot = element("div", { className: "foot" }, this.chips, ...this.buttons);
    this.root = element("article", { className: "card", ariaLabel: name, tabIndex: -1 }, head, this.text, foot);
    this.draw();
  }

  draw() {
    const { post, review, index } = this;
    const spans = review.spans(index);
    const { decision } = review.judgements[index];
    const { hasPostScore, threshold } = review.content.scoring;
    this.choice = null;
    this.words = splitWords(post.text, [...post.spans, ...spans]);
    this.nodes = drawMarked(this.text, this.characters, this.words, spans, (span) => labelName(span.label));
    this.canRestore = JSON.stringify(spans) !== JSON.stringify(post.spans);
    this.root.dataset.decision = decision ?? "";
    for (const one of this.buttons) one.ariaPressed = String(one.value === decision);
    const answer = this.wording[post.flagged ? "flagged" : "not flagged"];
    this.chips.replaceChildren(
      chip(hasPostScore ? `${answer} ${scoreText(post.score, threshold)}` : answer, post.flagged ? "flagged" : ""),
      ...post.likely.map((label) => chip(labelName(label))),
      ...post.reasons.map((reason) => chip(reasonText(reason), "rule")),
      spansChip(review, index),
    );
  }

  // The chosen characters, if there are any.
  get range() {
    if (!this.choice) return null;
    const [first, last] = this.#ends();
    return { start: this.words[first].start, end: this.words[last].end };
  }

  // The characters that a label would go to. One word stands for the innermost span that it is in.
  get rangeToLabel() {
    const isOneWord = this.choice.anchor === this.choice.cursor;
    return (isOneWord && this.chosenSpans.at(-1)) || this.range;
  }

  textOf({ start, end }) {
    return this.characters.slice(start, end).join("");
  }

  get chosenSpans() {
    const { range } = this;
    return range ? this.review.spans(this.index).filter((span) => overlaps(span, range)) : [];
  }

  // The spans that are left when the chosen words are taken out of them.
  spansWithoutChoice() {
    const [first, last] = this.#ends();
    const [before, after] = [this.words[first - 1], this.words[last + 1]];
    const { range } = this;
    return this.review.spans(this.index).flatMap((span) => {
      if (!overlaps(span, range)) return span;
      const parts = [before && { ...span, end: before.end }, after && { ...span, start: after.start }];
      return parts.filter((part) => part && part.start < part.end);
    });
  }

  choose(anchor, cursor = anchor) {
    this.choice = anchor === null ? null : { anchor, cursor };
    const [first, last] = this.choice ? this.#ends() : [0, -1];
    this.nodes.forEach((node, at) => node.classList.toggle("chosen", first <= at && at <= last));
  }

  // With `extend`, the choice runs from where it began to this word.
  chooseNode(node, extend) {
    const at = this.nodes.indexOf(node);
    if (at < 0) this.choose(null);
    else this.choose(extend && this.choice ? this.choice.anchor : at, at);
  }

  // Chooses every word of which the browser's selection holds a character.
  chooseSelected(selected) {
    const offsetOf = (container, offset) => {
      const before = new Range();
      before.setStart(this.text, 0);
      before.setEnd(container, offset);
      return Array.from(before.toString()).length;
    };
    const start = offsetOf(selected.startContainer, selected.startOffset);
    const end = offsetOf(selected.endContainer, selected.endOffset);
    const isHeld = (word) => overlaps(word, { start, end });
    const first = this.words.findIndex(isHeld);
    this.choose(first < 0 ? null : first, this.words.findLastIndex(isHeld));
  }

  // `rightwards` is 1 or -1, or an infinity for an end. The first move chooses the first marked word.
  moveChoice(rightwards, extend) {
    if (!this.words.length) return;
    const by = this.text.matches(":dir(rtl)") && Number.isFinite(rightwards) ? -rightwards : rightwards;
    const firstMarked = this.nodes.findIndex((node) => node.parentElement !== this.text);
    const wanted = this.choice || !Number.isFinite(by) ? (this.choice?.cursor ?? 0) + by : firstMarked;
    const cursor = Math.min(Math.max(wanted, 0), this.words.length - 1);
    this.choose(extend && this.choice ? this.choice.anchor : cursor, cursor);
    this.nodes[cursor].scrollIntoView({ block: "nearest" });
  }

  #ends() {
    const { anchor, cursor } = this.choice;
    return [Math.min(anchor, cursor), Math.max(anchor, cursor)];
  }
}

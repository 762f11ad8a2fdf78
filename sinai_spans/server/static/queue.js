// The posts on show. Only one page of them is drawn, so a large file is as quick as a small one.
import { Card } from "./card.js";
import { announce, byId, labelName, number } from "./dom.js";
import { arrange } from "./ordering.js";
import { buildTools, showTools } from "./tools.js";
import { countOf, thresholdText, wording } from "./wording.js";

const PAGE = 25;
const FILTERS = ["flagged", "label", "status", "order"];
const SAVE_STATES = { saving: "Saving…", saved: "Saved in this browser", failed: "Not saved: download your work" };
export let queue = null;
const LINE_HEIGHT = 24; // pixels
let lastKey = "";
let steppedList = null; // the closed list through which the moderator is typing or arrowing

// Whether a line of the text can be seen between the notices and the tools.
function isOnScreen(text) {
  const box = text.getBoundingClientRect();
  const top = Math.max(box.top, document.querySelector("main").getBoundingClientRect().top, 0);
  const bottom = Math.min(box.bottom, byId("tools").getBoundingClientRect().top);
  return bottom - top >= Math.min(box.height, LINE_HEIGHT);
}

class Queue {
  cards = [];
  card = null; // the current one

  constructor(review) {
    this.review = review;
    review.onChange = (index) => queue === this && this.#redraw(index);
    review.onSaved = () => queue === this && this.#showSaveState();
  }

  // A post that is judged keeps its place until the filters change, so that nothing moves under the pointer.
  rearrange() {
    this.indices = arrange(this.review);
    this.#drawPage(Math.max(this.indices.indexOf(this.review.view.at), 0));
    this.#showCounts();
  }

  // The current post stays the current one, so that the next key is not meant for one post and lands on another.
  showNewScores() {
    const hadFocus = byId("queue").contains(document.activeElement);
    const current = this.card?.index;
    describe(this.review);
    this.indices = arrange(this.review);
    if (this.card && !this.indices.includes(current)) this.indices.unshift(current);
    this.#drawPage(Math.max(this.indices.indexOf(current), 0));
    if (hadFocus) this.focus();
  }

  // After a choice from a list, the keys go back to the posts. Someone who is still stepping through it stays in it.
  takeKeys() {
    if (document.activeElement !== steppedList) this.focus();
  }

  goTo(position) {
    if (position < 0 || position >= this.indices.length) return this.focus();
    if (position < this.first || position >= this.first + PAGE) this.#drawPage(position);
    this.makeCurrent(this.cards[position - this.first]);
    this.focus();
  }

  step(by) {
    if (this.card) this.goTo(this.first + this.cards.indexOf(this.card) + by);
  }

  focus() {
    this.card?.root.focus({ preventScroll: true });
    this.card?.root.scrollIntoView({ block: "nearest" });
    if (this.card && !isOnScreen(this.card.text)) this.card.text.scrollIntoView({ block: "center" });
  }

  makeCurrent(card) {
    if (card === this.card) return;
    this.card?.choose(null);
    this.card = card;
    for (const { root } of this.cards) {
      root.tabIndex = root === card?.root ? 0 : -1;
      root.classList.toggle("current", root === card?.root);
    }
    this.review.changeView({ at: card?.index ?? null });
    showTools(this.review, card);
  }

  // Runs an action on the current post, and leaves the focus there for the next key.
  act(action, ...values) {
    if (!this.#wasInSight()) return;
    action(this.card, ...values);
    this.card.root.focus({ preventScroll: true });
    showTools(this.review, this.card);
  }

  decideAndGoOn(decision) {
    if (!this.#wasInSight()) return;
    this.#decide(this.card, decision);
    this.step(1);
  }

  undo() {
    this.#showStep("Undid", this.review.undo());
  }

  redo() {
    this.#showStep("Redid", this.review.redo());
  }

  // Goes to a post, even one that the filters hide.
  show(index) {
    if (!this.indices.includes(index)) {
      this.indices.splice(this.first, 0, index);
      this.#drawPage(this.first);
    }
    this.goTo(this.indices.indexOf(index));
  }

  #showStep(verb, index) {
    if (index === undefined) return;
    this.show(index);
    announce(`${verb} the last change to row ${this.card.post.row}.`);
  }

  // Nothing is done to a post that the moderator cannot see. It is brought back into sight instead.
  #wasInSight() {
    if (!this.card) return false;
    if (isOnScreen(this.card.text)) return true;
    this.focus();
    announce(`Row ${this.card.post.row} was off the screen, so nothing was changed.`);
    return false;
  }

  #decide(card, decision) {
    this.makeCurrent(card);
    this.review.decide(card.index, decision);
    announce(`Row ${card.post.row}: ${card.wording[decision]}.`);
  }

  #drawPage(position) {
    const decide = (card, decision) => {
      this.#decide(card, decision);
      card.root.focus({ preventScroll: true });
    };
    const total = this.indices.length;
    this.first = position - (position % PAGE);
    this.cards = this.indices.slice(this.first, this.first + PAGE).map((index) => new Card(this.review, index, decide));
    byId("queue").replaceChildren(...this.cards.map((card) => card.root));
    const last = this.first + this.cards.length;
    byId("place").textContent = total ? `${number(this.first + 1)}–${number(last)} of ${number(total)}` : "No post fits these filters.";
    byId("previous").disabled = this.first === 0;
    byId("next").disabled = last === total;
    this.makeCurrent(this.cards[position - this.first] ?? null);
  }

  #redraw(index) {
    const topOfCard = () => this.card?.root.getBoundingClientRect().top ?? 0;
    const before = topOfCard();
    this.cards.find((card) => card.index === index)?.draw();
    this.#showCounts();
    document.querySelector("main").scrollBy(0, topOfCard() - before); // a note above the posts may have come or gone
  }

  #showCounts() {
    const { doneCount: done, drafts, posts } = this.review;
    byId("count").textContent = `${number(done)} of ${number(posts.length)} done`;
    byId("done").value = done / posts.length;
    byId("drafts").hidden = !drafts.length;
    byId("draft-count").textContent = `Edited spans teach nothing without a decision, which is missing on ${countOf(drafts.length, "post")}.`;
    this.#showSaveState();
    showTools(this.review, this.card);
  }

  #showSaveState() {
    byId("save-state").textContent = SAVE_STATES[this.review.saveState];
    byId("save-state").className = this.review.saveState;
  }
}

// Fills in all that depends on the review's scoring: the count of flags, the filters and the labels' buttons.
function describe({ posts, content: { scoring }, view }) {
  const words = wording(scoring);
  const flagged = `${number(posts.filter((post) => post.flagged).length)} of ${number(posts.length)} posts`;
  const threshold = scoring.threshold === null ? "" : ` at a score of ${thresholdText(scoring.threshold)}`;
  byId("flagged-count").textContent = `${flagged} ${words.flagged.toLowerCase()}${threshold}.`;
  for (const node of document.querySelectorAll("[data-wording]")) node.textContent = words[node.dataset.wording];
  buildTools(scoring.labels, (...call) => queue.act(...call));
  const labels = new Set([...scoring.labels, ...posts.flatMap((post) => post.likely), view.label]);
  labels.delete("");
  byId("filter-label").replaceChildren(new Option("Any", ""), ...[...labels].map((label) => new Option(labelName(label), label)));
  for (const name of FILTERS) byId(`filter-${name}`).value = view[name];
}

export function showQueue(review) {
  queue = review ? new Queue(review) : null;
  document.body.classList.toggle("reviewing", Boolean(review));
  if (!review) return byId("queue").replaceChildren();
  describe(review);
  queue.rearrange();
  queue.takeKeys();
}

const cardAround = (node) => queue?.cards.find((card) => card.root.contains(node));

// Selecting text only chooses words, so copying it changes nothing. A selection across several posts chooses none.
function followSelection() {
  const selection = getSelection();
  if (!queue || selection.isCollapsed) return;
  const selected = selection.getRangeAt(0);
  const touched = queue.cards.filter((card) => selected.intersectsNode(card.text));
  if (touched.length === 1) {
    queue.makeCurrent(touched[0]);
    touched[0].chooseSelected(selected);
  } else queue.card?.choose(null);
  showTools(queue.review, queue.card);
}

// Any other key leaves the list or opens its menu, from which a choice is final. A space inside a typed name does neither.
function stepsThroughList({ target, key, altKey }) {
  const isTyping = target === steppedList && lastKey.length === 1;
  lastKey = key;
  if (!target.matches("select") || altKey) return false;
  return key === " " ? isTyping : !["Enter", "Escape", "Tab", "F4"].includes(key);
}

export function startQueue() {
  let byTouch = false;
  byId("queue").addEventListener("pointerdown", (event) => (byTouch = event.pointerType !== "mouse"));
  byId("queue").addEventListener("focusin", ({ target }) => queue.makeCurrent(cardAround(target)));
  byId("queue").addEventListener("click", ({ target }) => {
    const card = cardAround(target);
    if (!card || !getSelection().isCollapsed) return;
    queue.makeCurrent(card);
    // A finger cannot drag over words without scrolling, so it taps the first word and then the last.
    const hasOneWord = card.choice && card.choice.anchor === card.choice.cursor;
    card.chooseNode(target.matches(".tag") ? target.previousSibling : target, byTouch && hasOneWord);
    showTools(queue.review, card);
  });
  document.addEventListener("selectionchange", followSelection);
  for (const name of FILTERS) {
    byId(`filter-${name}`).addEventListener("change", ({ target }) => {
      queue.review.changeView({ [name]: target.value, at: null });
      queue.rearrange();
      queue.takeKeys();
    });
  }
  addEventListener("keydown", (event) => (steppedList = stepsThroughList(event) ? event.target : null));
  addEventListener("pointerdown", () => (steppedList = null));
  byId("previous").addEventListener("click", () => queue.goTo(queue.first - PAGE));
  byId("next").addEventListener("click", () => queue.goTo(queue.first + PAGE));
  byId("undo").addEventListener("click", () => queue.undo());
  byId("redo").addEventListener("click", () => queue.redo());
  byId("show-draft").addEventListener("click", () => queue.show(queue.review.drafts[0]));
}

// The review's keys. The list in index.html describes them.
import { announce, byId, labelName } from "./dom.js";
import { queue } from "./queue.js";
import { clearDecision, markAs, restoreSpans, toggleMark, unmark } from "./tools.js";

function moveChoice(card, rightwards, extend) {
  getSelection().removeAllRanges();
  card.moveChoice(rightwards, extend);
  const labels = card.chosenSpans.map((span) => labelName(span.label));
  if (card.range) announce([card.textOf(card.range), ...labels].join(", "));
}

const acceptAsShown = () => queue.card && queue.decideAndGoOn(queue.review.decisionAsShown(queue.card.index));

// These may be held down.
const MOVES = {
  ArrowDown: () => queue.step(1),
  ArrowUp: () => queue.step(-1),
  j: () => queue.step(1),
  k: () => queue.step(-1),
  ArrowLeft: ({ shiftKey }) => queue.act(moveChoice, -1, shiftKey),
  ArrowRight: ({ shiftKey }) => queue.act(moveChoice, 1, shiftKey),
  Home: ({ shiftKey }) => queue.act(moveChoice, -Infinity, shiftKey),
  End: ({ shiftKey }) => queue.act(moveChoice, Infinity, shiftKey),
  Escape: () => queue.act((card) => card.choose(null)),
};
const CHANGES = {
  t: () => queue.decideAndGoOn("toxic"),
  c: () => queue.decideAndGoOn("clean"),
  Enter: acceptAsShown,
  " ": () => queue.act(toggleMark),
  x: () => queue.act(unmark),
  r: () => queue.act(restoreSpans),
  n: () => queue.act(clearDecision),
  u: ({ shiftKey }) => (shiftKey ? queue.redo() : queue.undo()),
  d: () => byId("download-review").click(),
  w: () => byId("download-whole").click(),
};

// On a keyboard of another alphabet, a key counts as the Latin letter or the digit at its place.
function nameOf({ key, code }) {
  if (key.length > 1) return key;
  if (/[a-z\d]/i.test(key)) return key.toLowerCase();
  return code.match(/^(?:Key|Digit)(.)$/)?.[1].toLowerCase() ?? key;
}

function actionFor(event) {
  const name = nameOf(event);
  if (event.ctrlKey || event.metaKey) return name === "z" ? CHANGES.u : null;
  if (event.altKey || (["Enter", " "].includes(name) && !event.target.matches(".card"))) return null;
  if (name in MOVES) return MOVES[name];
  const label = /^[1-9]$/.test(name) && queue.review.content.scoring.labels[name - 1];
  if (event.repeat) return null;
  return label ? () => queue.act(markAs, label) : CHANGES[name];
}

// A field keeps its keys, since a letter picks an entry of a list. Only Enter and Escape lead from a list to the posts.
function actionInField({ target, key }) {
  return target.matches("select") && ["Enter", "Escape"].includes(key) ? () => queue.focus() : null;
}

export function startKeys() {
  addEventListener("keydown", (event) => {
    if (!queue || document.body.dataset.view !== "review") return;
    const action = event.target.matches("input, select, textarea") ? actionInField(event) : actionFor(event);
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

// The bar under the queue, which changes the current post.
import { announce, button, byId, labelName } from "./dom.js";

const holds = (span, range) => span.start <= range.start && range.end <= span.end;

// The post's spans once the chosen words have the label. Every other word keeps the label that it has.
function spansWithLabel(card, label) {
  const spans = card.review.spans(card.index);
  const range = card.rangeToLabel;
  const isExact = (span) => span.start === range.start && span.end === range.end;
  if (spans.some(isExact)) return spans.map((span) => (isExact(span) ? { ...span, label } : span));
  const alike = card.chosenSpans.filter((span) => span.label === label);
  if (alike.some((span) => holds(span, range))) return spans;
  // The new span joins those of its label that it overlaps.
  const start = Math.min(range.start, ...alike.map((span) => span.start));
  const end = Math.max(range.end, ...alike.map((span) => span.end));
  const joined = { start, end, label };
  const others = card.spansWithoutChoice().filter((span) => span.label !== label || !holds(joined, span));
  return [...others, joined];
}

// Gives the label to the chosen words, or else to all of the post's spans.
export function markAs(card, label) {
  const { review, index, range } = card;
  const spans = range ? spansWithLabel(card, label) : review.spans(index).map((span) => ({ ...span, label }));
  if (!spans.length) return;
  card.choose(null);
  review.setSpans(index, spans);
  announce(`Marked as ${labelName(label)}.`);
}

export function unmark(card) {
  if (!card.chosenSpans.length) return;
  card.review.setSpans(card.index, card.spansWithoutChoice());
  announce("Unmarked.");
}

export function toggleMark(card) {
  if (!card.range) return;
  if (card.chosenSpans.some((span) => holds(span, card.range))) unmark(card);
  else markAs(card, card.chosenSpans[0]?.label ?? card.review.content.scoring.labels[0]);
}

export function restoreSpans(card) {
  if (!card.canRestore) return;
  card.review.restoreModelSpans(card.index);
  announce("The model's spans are back.");
}

export function clearDecision(card) {
  if (!card.review.judgements[card.index].decision) return;
  card.review.decide(card.index, null);
  announce(`Row ${card.post.row} is undecided.`);
}

// `act` runs an action on the current post.
export function buildTools(labels, act) {
  const labelButton = (label, at) => button(labelName(label), at < 9 && String(at + 1), { onclick: () => act(markAs, label) });
  byId("label-buttons").replaceChildren(...labels.map(labelButton));
  byId("unmark").onclick = () => act(unmark);
  byId("restore").onclick = () => act(restoreSpans);
  byId("undecide").onclick = () => act(clearDecision);
}

export function showTools(review, card) {
  const hasChoice = Boolean(card?.range);
  byId("tools").classList.toggle("choosing", hasChoice);
  byId("chosen").textContent = hasChoice ? card.textOf(card.rangeToLabel) : "";
  byId("unmark").disabled = !card?.chosenSpans.length;
  byId("restore").disabled = !card?.canRestore;
  byId("undecide").disabled = !card || !review.judgements[card.index].decision;
  byId("undo").disabled = !review.history.length;
  byId("redo").disabled = !review.undone.length;
}

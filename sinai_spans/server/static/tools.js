// The bar under the queue, which changes the current post.
import { announce, button, byId, labelName } from "./dom.js";

// Gives the label to the chosen words. One word stands for the span that it is in, and none for all of the post's spans.
export function markAs(card, label) {
  const { review, index, range, choice, chosenSpans } = card;
  const spans = review.spans(index);
  if (range) {
    const isInSpan = choice.anchor === choice.cursor && chosenSpans.length;
    const { start, end } = isInSpan ? chosenSpans[0] : range;
    review.mark(index, { start, end }, label);
  } else if (spans.length) review.setSpans(index, spans.map((span) => ({ ...span, label })));
  else return;
  announce(`Marked as ${labelName(label)}.`);
}

export function unmark(card) {
  if (!card.chosenSpans.length) return;
  card.review.setSpans(card.index, card.spansWithoutChoice());
  announce("Unmarked.");
}

export function toggleMark(card) {
  if (!card.range) return;
  const isOneWord = card.choice.anchor === card.choice.cursor;
  if (isOneWord && card.chosenSpans.length) unmark(card);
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
  byId("chosen").textContent = hasChoice ? card.chosenText : "";
  byId("unmark").disabled = !card?.chosenSpans.length;
  byId("restore").disabled = !card?.canRestore;
  byId("undecide").disabled = !card || !review.judgements[card.index].decision;
  byId("undo").disabled = !review.history.length;
}

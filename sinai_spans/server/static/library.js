// The reviews that this browser holds. Opening one never discards another.
import { byId, reporting } from "./dom.js";
import { queue, showQueue } from "./queue.js";
import { followShownReview } from "./rescoring.js";
import { otherTabs, Review, title } from "./review.js";
import { changeSettings, settings } from "./settings.js";
import { showSource } from "./source.js";
import { erase, loadReview, loadSummaries } from "./storage.js";

const loaded = new Map(); // by id; these stay at hand even where the browser cannot save them

export async function findReview(id) {
  if (!loaded.has(id)) {
    const [content, summary, judgements] = await loadReview(id).catch(() => []);
    if (content && !loaded.has(id)) loaded.set(id, new Review(content, summary.view, judgements));
  }
  return loaded.get(id);
}

// The review of this very file that was used last, in whichever way the file was read.
export async function findReviewOfFile(name, bytes) {
  for (const summary of await listReviews()) {
    const review = summary.name === name && (await findReview(summary.id));
    const theirBytes = review && (await review.content.file.arrayBuffer().catch(() => null));
    if (theirBytes && indexedDB.cmp(theirBytes, bytes) === 0) return review;
  }
  return null;
}

// A file that is scored again keeps its judgements.
export async function addReview(content) {
  const earlier = await findReview(content.id);
  const review = new Review(content, earlier?.view);
  if (earlier) Object.assign(review, { judgements: earlier.judgements, history: earlier.history, undone: earlier.undone });
  loaded.set(review.id, review);
  await review.saveWhole();
  otherTabs.postMessage({ id: review.id, isNew: true });
  await listReviews();
  return review;
}

// Without a review, `source` may still name a file whose sheet or column has yet to be chosen.
export function showReview(review, source = review?.content) {
  showSource(source);
  showQueue(review);
  followShownReview();
  changeSettings({ review: review?.id ?? null });
  byId("other-reading").textContent = "";
  byId("saved").value = review?.id ?? "";
  byId("clear").hidden = !review;
}

// The time tells apart two files of one name.
function entry(summary) {
  const time = new Date(summary.openedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [title(summary), summary.encoding, time].filter(Boolean).join(", ");
}

// Returns the saved reviews' summaries, from the one that was used last.
async function listReviews() {
  const saved = (await loadSummaries().catch(() => [])).sort((one, other) => other.usedAt - one.usedAt);
  const titles = new Map([...saved, ...[...loaded.values()].map((review) => review.summary)].map((one) => [one.id, entry(one)]));
  byId("saved").replaceChildren(...[...titles].map(([id, name]) => new Option(name, id)));
  byId("saved").value = queue?.review.id ?? "";
  byId("library").hidden = !titles.size;
  return saved;
}

function forget(id) {
  loaded.delete(id);
  if (queue?.review.id === id) showReview(null);
  return listReviews();
}

async function clear() {
  const { id, content } = queue.review;
  if (!confirm(`Clear the posts of ${title(content)} and your decisions on them from this browser?`)) return;
  await erase(id);
  otherTabs.postMessage({ id });
  await forget(id);
}

export async function startLibrary() {
  byId("saved").addEventListener("change", reporting(async ({ target }) => showReview(await findReview(target.value))));
  byId("clear").addEventListener("click", reporting(clear));
  otherTabs.onmessage = ({ data: { id, index, judgement, isNew } }) => {
    if (judgement) loaded.get(id)?.takeFromOtherTab(index, judgement);
    else if (isNew) listReviews();
    else forget(id);
  };
  addEventListener("beforeunload", (event) => {
    if ([...loaded.values()].some((review) => review.isAtRisk)) event.preventDefault();
  });
  // A tab that is reloaded comes back to its own review, whatever another tab has opened since.
  const saved = await listReviews();
  const last = saved.find(({ id }) => id === settings.review) ?? saved[0];
  const review = last && (await findReview(last.id));
  if (review && !queue) showReview(review);
}

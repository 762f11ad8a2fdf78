// From a dropped file to a review: the server reads it, and then scores its posts a batch at a time.
import { call } from "./api.js";
import { byId, number, reporting, showProblem } from "./dom.js";
import { addReview, showReview } from "./library.js";
import { queue } from "./queue.js";
import { title } from "./review.js";
import { settings } from "./settings.js";
import { showSource, source } from "./source.js";

const MAX_BYTES = 48 * 2 ** 20;
const BATCH_POSTS = 200;
const BATCH_CHARACTERS = 200_000;
const LIKELY = 0.5; // a label with this score is named, even on a post that is not flagged
let running = null;

// `action` is the name and the work of the button beside the message.
function showProgress(message, share = null, action = ["Cancel", cancel]) {
  byId("opening").hidden = !message;
  byId("progress-text").textContent = message;
  byId("progress").hidden = share === null;
  byId("progress").value = share ?? 0;
  [byId("progress-action").textContent, byId("progress-action").onclick] = action;
}

function cancel() {
  running?.abort();
  showProgress("");
}

function* batches(posts) {
  let [batch, size] = [[], 0];
  for (const post of posts) {
    if (batch.length === BATCH_POSTS || (batch.length && size + post.text.length > BATCH_CHARACTERS)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(post);
    size += post.text.length;
  }
  if (batch.length) yield batch;
}

function withScore(post, { toxic, score, spans, label_scores: labelScores = {}, decided_by: decidedBy = [] }) {
  const likely = Object.keys(labelScores).filter((label) => labelScores[label] >= LIKELY);
  const places = spans.map(({ start, end, label }) => ({ start, end, label }));
  return { ...post, flagged: toxic, score, likely, decidedBy, spans: places };
}

async function scorePosts(table, threshold, options) {
  const scored = [];
  for (const batch of batches(table.posts)) {
    const counts = `${number(scored.length)} of ${number(table.posts.length)} posts`;
    showProgress(`Scoring ${title(table)}: ${counts}.`, scored.length / table.posts.length);
    const body = { texts: batch.map((post) => post.text), threshold };
    const { results } = await call("v1/detect", { ...options, body });
    scored.push(...batch.map((post, index) => withScore(post, results[index])));
  }
  return scored;
}

async function reviewOf(table, options) {
  const { threshold } = settings;
  const model = await call("v1/model", options);
  const scoring = { labels: model.labels, threshold: threshold ?? model.threshold };
  return addReview({ ...table, scoring, openedAt: Date.now(), posts: await scorePosts(table, threshold, options) });
}

async function read(file, choice, signal) {
  const { name } = file;
  if (file.size > MAX_BYTES) throw new Error(`${name} is over the page's limit of ${MAX_BYTES / 2 ** 20} MB. Split it.`);
  showProgress(`Reading ${name}.`);
  // A copy, which stays as it is when the file on disk is changed or moved.
  const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Error(`${name} is a folder, or cannot be read.`)));
  const copy = new File([bytes], name);
  const options = { signal, onWait: (reason) => showProgress(`${name} is waiting. ${reason}`) };
  const table = await call(`page/open?${new URLSearchParams({ name, ...choice })}`, { ...options, body: copy });
  return [{ ...table, name, file: copy }, options];
}

async function open(file, choice = {}) {
  cancel();
  showProblem(null);
  const { signal } = (running = new AbortController());
  const began = performance.now();
  try {
    const [table, options] = await read(file, choice, signal);
    if (table.problem) {
      showReview(null, table);
      throw new Error(table.problem);
    }
    const review = await reviewOf(table, options);
    signal.throwIfAborted();
    const show = () => {
      showProgress("");
      showReview(review);
    };
    // Someone who is still judging the last file must not have the next key land on another file's post.
    const isBusy = queue && queue.review.id !== review.id && queue.review.changedAt > began;
    if (isBusy) showProgress(`${title(table)} is ready.`, null, ["Open it", show]);
    else show();
  } catch (error) {
    if (signal.aborted) return;
    showProgress("");
    throw error.message.includes(file.name) ? error : new Error(`${file.name} was not opened. ${error.message}`);
  }
}

function openOtherPart(choice) {
  showSource(source); // the lists name what is on show until the other part is ready
  return open(source.file, choice);
}

export function startOpening(showView) {
  const openFirst = reporting(async ([file, ...others]) => {
    location.hash = "review";
    showView();
    await open(file);
    if (others.length) throw new Error(`Only ${file.name} was opened. Drop the other files one at a time.`);
  });
  byId("choose").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", ({ target }) => {
    if (target.files.length) openFirst([...target.files]);
    target.value = ""; // so that the same file can be chosen again
  });
  byId("sheet").addEventListener("change", reporting(({ target }) => openOtherPart({ sheet: target.value })));
  byId("column").addEventListener("change", reporting(({ target }) => openOtherPart({ sheet: source.sheet, column: target.value })));
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      if (kind === "drop") openFirst([...event.dataTransfer.files]);
    });
  }
}

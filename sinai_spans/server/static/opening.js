// From a dropped file to a review: the server reads it, and then scores its posts.
import { call } from "./api.js";
import { byId, number, reporting, showProblem } from "./dom.js";
import { addReview, showReview } from "./library.js";
import { describeModel } from "./model.js";
import { queue } from "./queue.js";
import { title } from "./review.js";
import { scorePosts } from "./scoring.js";
import { settings } from "./settings.js";
import { readingQuery, showSource, source } from "./source.js";

const MAX_BYTES = 48 * 2 ** 20;
// The lists that say how a file is read. A change to one keeps the answers before it, and asks those after it anew.
const CHOICES = ["encoding", "sheet", "layout", "column"];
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

async function reviewOf(table, options) {
  const { policy, threshold } = settings;
  const total = table.posts.length;
  const onProgress = (done) => showProgress(`Scoring ${title(table)}: ${number(done)} of ${number(total)} posts.`, done / total);
  const model = await describeModel(policy, options);
  const scored = await scorePosts(table.posts, model, threshold, { ...options, onProgress });
  return addReview({ ...table, ...scored, openedAt: Date.now() });
}

async function read(file, choice, signal) {
  const { name } = file;
  if (file.size > MAX_BYTES) throw new Error(`${name} is over the page's limit of ${MAX_BYTES / 2 ** 20} MB. Split it.`);
  showProgress(`Reading ${name}.`);
  // A copy, which stays as it is when the file on disk is changed or moved.
  const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Error(`${name} is a folder, or cannot be read.`)));
  const copy = new File([bytes], name);
  const options = { signal, onWait: (reason) => showProgress(`${name} is waiting. ${reason}`) };
  const table = await call(`page/open?${readingQuery({ name, ...choice })}`, { ...options, body: copy });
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

function openAnotherWay({ target }) {
  const earlier = CHOICES.slice(0, CHOICES.indexOf(target.id));
  const choice = Object.fromEntries(earlier.map((name) => [name, source[name]]));
  choice[target.id] = target.value;
  showSource(source); // the lists name what is on show until the other reading is ready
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
  for (const name of CHOICES) byId(name).addEventListener("change", reporting(openAnotherWay));
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      if (kind === "drop") openFirst([...event.dataTransfer.files]);
    });
  }
}

// From a dropped file to a review: the server reads it, and then scores its posts.
import { call } from "./api.js";
import { byId, number, reporting, showProblem } from "./dom.js";
import { addReview, findReviewOfFile, showReview } from "./library.js";
import { describeModel } from "./model.js";
import { queue } from "./queue.js";
import { title } from "./review.js";
import { scorePosts } from "./scoring.js";
import { settings } from "./settings.js";
import { readingQuery, showSource, source } from "./source.js";
import { countOf } from "./wording.js";

const MAX_BYTES = 48 * 2 ** 20;
// The lists that say how a file is read. A change to one keeps the encoding and the answers before it.
const CHOICES = ["sheet", "layout", "encoding", "column"];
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

async function reviewOf(table, { policy, threshold }, options) {
  const total = table.posts.length;
  const onProgress = (done) => showProgress(`Scoring ${title(table)}: ${number(done)} of ${number(total)} posts.`, done / total);
  const model = await describeModel(policy, options);
  const scored = await scorePosts(table.posts, model, threshold, { ...options, onProgress });
  return addReview({ ...table, ...scored, openedAt: Date.now() });
}

// A copy, which stays as it is when the file on disk is changed or moved.
async function bytesOf(file) {
  const { name } = file;
  if (file.size > MAX_BYTES) throw new Error(`${name} is over the page's limit of ${MAX_BYTES / 2 ** 20} MB. Split it.`);
  return file.arrayBuffer().catch(() => Promise.reject(new Error(`${name} is a folder, or cannot be read.`)));
}

// A column's name may change with the encoding, so `choice.columnIndex` can give the column by its place.
async function read(file, choice, options) {
  const table = await call(`page/open?${readingQuery({ ...choice, name: file.name })}`, { ...options, body: file });
  const column = table.columns[choice.columnIndex];
  if (column && column !== table.column) return read(file, { ...choice, column, columnIndex: -1 }, options);
  return { ...table, name: file.name, file };
}

// Brings the work on an earlier reading of the file into the new one, and returns a note on what became of it.
function carryOver(earlier, review) {
  if (!earlier || earlier.id === review.id) return "";
  const placeOf = ({ content }) => JSON.stringify([content.sheet, content.layout, content.columns.indexOf(content.column)]);
  const isRespelt = placeOf(earlier) === placeOf(review); // so only the encoding differs
  const kept = review.takeFromOtherReading(earlier, isRespelt);
  const left = earlier.doneCount - kept;
  if (left) return `The earlier reading keeps ${countOf(left, "decision")} on other posts. It is under “Reviews in this browser”.`;
  if (!kept) return "";
  return `Your decisions are kept.${isRespelt ? " Where a post's letters changed, check its spans." : ""}`;
}

// Without a `choice`, a file that this browser has a review of is read as it was the last time.
async function open(original, choice = null) {
  cancel();
  showProblem(null);
  const { name } = original;
  const { signal } = (running = new AbortController());
  const options = { signal, onWait: (reason) => showProgress(`${name} is waiting. ${reason}`) };
  const began = performance.now();
  try {
    showProgress(`Reading ${name}.`);
    const bytes = await bytesOf(original);
    const earlier = (choice && queue?.review) || (await findReviewOfFile(name, bytes));
    const table = await read(new File([bytes], name), choice ?? earlier?.content ?? {}, options);
    if (table.problem) {
      // An encoding that does not fit leaves the review on show. Any other problem asks for a further choice.
      const isWrongEncoding = queue && choice && choice.encoding !== queue.review.content.encoding;
      if (!isWrongEncoding) showReview(null, table);
      throw new Error(table.problem);
    }
    const scoreUnder = choice && earlier ? { policy: earlier.policy, threshold: earlier.chosenThreshold } : settings;
    const review = await reviewOf(table, scoreUnder, options);
    signal.throwIfAborted();
    const show = () => {
      const note = carryOver(earlier, review);
      showProgress("");
      showReview(review);
      byId("other-reading").textContent = note;
    };
    // Someone who is still judging the last file must not have the next key land on another file's post.
    const isBusy = queue && queue.review.id !== review.id && queue.review.changedAt > began;
    if (isBusy) showProgress(`${title(table)} is ready.`, null, ["Open it", show]);
    else show();
  } catch (error) {
    if (signal.aborted) return;
    showProgress("");
    throw error.message.includes(name) ? error : new Error(`${name} was not opened. ${error.message}`);
  }
}

function openAnotherWay({ target }) {
  const kept = [...CHOICES.slice(0, CHOICES.indexOf(target.id)), "encoding"];
  const choice = Object.fromEntries(kept.map((name) => [name, source[name]]));
  choice[target.id] = target.value;
  if (target.id === "encoding") choice.columnIndex = source.columns.indexOf(source.column);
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

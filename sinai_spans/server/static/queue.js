// A file's posts, worst first, from upload to download.
import { call } from "./api.js";
import { byId, element, showProblem } from "./dom.js";
import { Editor } from "./editor.js";

const MAX_BYTES = 8 * 2 ** 20;
const PAGE = 25;
const BATCH_POSTS = 200;
const BATCH_CHARACTERS = 200_000;
let posts = [];
let editors = [];
let name = "";
let unsaved = false;
let loading = null;

function* batches(texts) {
  let [batch, size] = [[], 0];
  for (const text of texts) {
    if (batch.length === BATCH_POSTS || (batch.length && size + text.length > BATCH_CHARACTERS)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(text);
    size += text.length;
  }
  if (batch.length) yield batch;
}

async function load(file, settings) {
  if (file.size > MAX_BYTES) throw new Error("The page takes files of up to 8 MB. Use `sinai-spans detect` for a larger one.");
  if (unsaved && !confirm("Your review of the last file has not been downloaded. Discard it?")) return;
  loading?.abort();
  const { signal } = (loading = new AbortController());
  byId("progress").textContent = "Reading the file.";
  const query = new URLSearchParams({ name: file.name.match(/(\.\w+)?(\.gz)?$/)[0], column: byId("column").value.trim() });
  const { texts } = await call(`v1/read?${query}`, file, signal);
  const { threshold } = settings;
  const found = [];
  for (const batch of batches(texts)) {
    byId("progress").textContent = `Scored ${found.length} of ${texts.length} posts.`;
    found.push(...(await call("v1/detect", { texts: batch, threshold }, signal)).results);
  }
  posts = found.map((post, index) => ({ ...post, row: index + 1, accepted: false }));
  posts.sort((one, other) => other.toxic - one.toxic || other.score - one.score);
  [editors, name, unsaved] = [[], file.name, false];
  showProblem(null);
  byId("progress").textContent = `${name}: ${posts.filter((post) => post.toxic).length} of ${posts.length} posts flagged.`;
  byId("queue").replaceChildren();
  byId("review").hidden = !posts.length;
  showMore(settings);
  count();
  editors[0]?.focus();
}

function showMore(settings) {
  for (const post of posts.slice(editors.length, editors.length + PAGE)) {
    const index = editors.length;
    const changed = () => {
      unsaved = true;
      count();
    };
    const step = (by) => {
      if (index + by === editors.length) showMore(settings);
      editors[index + by]?.focus();
    };
    editors.push(new Editor(post, settings.labels, { changed, step }));
    byId("queue").append(editors[index].root);
  }
  byId("more").hidden = editors.length === posts.length;
}

function count() {
  const accepted = posts.filter((post) => post.accepted).length;
  byId("count").textContent = `${accepted} of ${posts.length} accepted`;
  byId("download").disabled = !accepted;
}

// doccano's JSONL, which `sinai-spans train` reads.
function download() {
  const lines = posts
    .filter((post) => post.accepted)
    .sort((one, other) => one.row - other.row)
    .map(({ row, text, spans }) => JSON.stringify({ id: row, text, label: spans.map((s) => [s.start, s.end, s.label]) }) + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  element("a", { href, download: `${name.replace(/\..*/, "")}-reviewed.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  unsaved = false;
}

export function startQueue(settings) {
  let last = null;
  const open = (file) => {
    last = file;
    load(file, settings).catch((error) => {
      if (error.name !== "AbortError") byId("progress").textContent = "";
      showProblem(error);
    });
  };
  byId("file").addEventListener("change", ({ target }) => {
    if (target.files[0]) open(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  });
  byId("column").addEventListener("change", () => last && open(last));
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", kind === "dragover");
      if (kind === "drop") open(event.dataTransfer.files[0]);
    });
  }
  byId("more").addEventListener("click", () => showMore(settings));
  byId("download").addEventListener("click", download);
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}

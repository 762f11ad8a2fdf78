// Reviews in the browser's IndexedDB. Each post's judgement is a record of its own, so saving one is quick at any size.
const VERSION = 1; // of the database's stores
const CONTENT_VERSION = 2;
const STORES = ["summaries", "contents", "judgements"];
let opening = null;

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openDatabase() {
  const request = indexedDB.open("sinai-spans", VERSION);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("summaries", { keyPath: "id" });
    request.result.createObjectStore("contents", { keyPath: "id" });
    request.result.createObjectStore("judgements", { keyPath: ["id", "index"] });
  };
  return resultOf(request);
}

// `work` is given the stores by name. Its result is returned once all that it did is stored.
async function transact(mode, work) {
  const transaction = (await (opening ??= openDatabase())).transaction(STORES, mode);
  const ended = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  const result = work(Object.fromEntries(STORES.map((name) => [name, transaction.objectStore(name)])));
  transaction.commit();
  return (await Promise.all([result, ended]))[0];
}

const allOf = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);

export const loadSummaries = () => transact("readonly", ({ summaries }) => resultOf(summaries.getAll()));

// Gives a review's content today's form. The first form did not say what had scored it, so it will be scored again.
function migrated(content) {
  if (!content || content.version === CONTENT_VERSION) return content;
  const { labels, threshold } = content.scoring;
  return {
    ...content,
    layouts: [],
    layout: "",
    offers_encoding: false,
    encoding: "",
    scoring: { labels, threshold, fingerprint: null, policy: null, hasPostScore: threshold !== null, chosenThreshold: null },
    posts: content.posts.map((post) => ({ ...post, reasons: [] })),
  };
}

// Returns the review's content, its summary and its judgements.
export async function loadReview(id) {
  const [content, ...rest] = await transact("readonly", ({ summaries, contents, judgements }) =>
    Promise.all([contents.get(id), summaries.get(id), judgements.getAll(allOf(id))].map(resultOf)),
  );
  return [migrated(content), ...rest];
}

// Any of the three parts may be left out.
export const save = ({ summary, content, judgements = [] }) =>
  transact("readwrite", (stores) => {
    if (summary) stores.summaries.put(summary);
    if (content) stores.contents.put({ ...content, version: CONTENT_VERSION });
    for (const judgement of judgements) stores.judgements.put(judgement);
  });

export const erase = (id) =>
  transact("readwrite", ({ summaries, contents, judgements }) => {
    summaries.delete(id);
    contents.delete(id);
    judgements.delete(allOf(id));
  });

// The two downloads. docs/review.md describes both, and corpus/formats/review_file.py reads the first back.
import { request } from "./api.js";
import { byId, element, reporting, showProblem } from "./dom.js";
import { queue } from "./queue.js";
import { settings } from "./settings.js";
import { readingQuery } from "./source.js";

const VERSION = 2;
const triples = (spans) => spans?.map(({ start, end, label }) => [start, end, label]) ?? null;
const stem = (name) => name.replace(/(\.\w+)?(\.(gz|zst|bz2|xz))?$/i, "");

function offer(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The file's own cells stay the JSON text that the server sent, since JavaScript would round a long id.
function reviewLine(review, index) {
  const { row, json, renamed } = review.posts[index];
  const { decision, spans: ownSpans } = review.judgements[index];
  const spans = review.spans(index);
  const saysWhichWords = decision === "clean" || (decision === "toxic" && spans.length > 0);
  const draft = decision === "toxic" ? null : triples(ownSpans);
  const state = { version: VERSION, ...review.content.origin, row, renamed, ...(draft && { draft }) };
  const ours = JSON.stringify({ label: decision, spans: saysWhichWords ? triples(spans) : null, sinai_review: state });
  return `${json.slice(0, -1)}, ${ours.slice(1)}\n`;
}

// Made in the browser, so that it works while the server is away.
function downloadReview() {
  const { review } = queue;
  offer(review.posts.map((_, index) => reviewLine(review, index)), `${stem(review.content.origin.file)}-reviewed.jsonl`);
  review.noteDownload();
  if (review.drafts.length) showProblem(new Error(`The review is downloaded. ${byId("draft-count").textContent}`));
}

async function downloadWhole() {
  const { review } = queue;
  const { file, origin, scoring } = review.content;
  const posts = review.posts.map(({ flagged, score }, index) => {
    return { flagged, score, decision: review.judgements[index].decision, spans: triples(review.spans(index)) };
  });
  const body = new Blob([JSON.stringify({ style: settings.style, policy: scoring.policy, posts }), "\n", file]);
  const onWait = (reason) => showProblem(new Error(`The download of ${origin.file} is waiting. ${reason}`));
  byId("download-whole").disabled = true;
  try {
    const reply = await request(`page/export?${readingQuery(review.content)}`, { body, onWait });
    showProblem(null);
    offer([reply.content], `${stem(origin.file)}-moderated.${reply.headers.get("X-Format")}`);
  } finally {
    byId("download-whole").disabled = false;
  }
}

export function startDownloads() {
  byId("download-review").addEventListener("click", reporting(downloadReview));
  byId("download-whole").addEventListener("click", reporting(downloadWhole));
}

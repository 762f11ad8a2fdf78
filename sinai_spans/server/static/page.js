// The comment box, and the settings that it shares with the queue.
import { call, useKey } from "./api.js";
import { byId, element, labelName, showProblem } from "./dom.js";
import { startQueue } from "./queue.js";

const settings = { labels: [], threshold: null };
let model = null;
let running = null;
let timer = 0;

function marked({ text, spans }) {
  const characters = Array.from(text); // offsets count code points
  const pieces = document.createDocumentFragment();
  let position = 0;
  for (const span of spans) {
    const mark = element("mark", {}, span.text);
    mark.dataset.note = `${labelName(span.label)} ${span.score.toFixed(2)}`;
    pieces.append(characters.slice(position, span.start).join(""), mark);
    position = span.end;
  }
  pieces.append(characters.slice(position).join(""));
  return pieces;
}

async function check() {
  running?.abort();
  running = new AbortController();
  const text = byId("text").value;
  if (!text) {
    byId("result").hidden = true;
    byId("verdict").replaceChildren();
    return;
  }
  const body = { text, threshold: settings.threshold, style: byId("style").value };
  const found = await call("v1/mask", body, running.signal);
  showProblem(null);
  const labels = [...new Set(found.spans.map((span) => labelName(span.label)))].join(", ");
  const verdict = element("strong", {}, found.toxic ? `Flagged: ${labels}.` : "Not flagged.");
  byId("verdict").replaceChildren(verdict, ` Score ${found.score.toFixed(2)}.`);
  byId("marked").replaceChildren(marked(found));
  byId("masked").textContent = found.masked;
  byId("result").hidden = false;
}

function checkSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => check().catch(showProblem), 60);
}

function setThreshold(value) {
  settings.threshold = value;
  const shown = value ?? model?.threshold;
  byId("threshold").value = shown ?? 0.5;
  byId("threshold-value").value = shown == null ? "the model's choice" : shown.toFixed(2);
  checkSoon();
}

async function connect() {
  model = await call("v1/model");
  settings.labels = model.labels;
  byId("key-form").hidden = true;
  showProblem(null);
  setThreshold(null);
}

byId("text").addEventListener("input", checkSoon);
byId("style").addEventListener("change", checkSoon);
byId("threshold").addEventListener("input", (event) => setThreshold(event.target.valueAsNumber));
byId("reset").addEventListener("click", () => setThreshold(null));
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  connect().catch(showProblem);
});
startQueue(settings);
connect().catch(showProblem);

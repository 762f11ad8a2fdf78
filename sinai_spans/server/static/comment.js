// The box in which a comment is tried. A verdict is shown only while the text and settings are those that it is for.
import { call } from "./api.js";
import { byId, element, labelName, reporting } from "./dom.js";
import { betweenEdges, drawMarked } from "./marked.js";
import { describeModel, offerPolicies } from "./model.js";
import { changeSettings, settings } from "./settings.js";
import { overrideText, reasonText, scoreText, thresholdText, wording } from "./wording.js";

const TYPING_PAUSE = 60;
const LIST_NAMES = { block: "block list", every_swear_word: "swear word list", slurs: "slur list" };
let model = null;
let newest = null; // the controller of the check of the text that is in the box
let oldest = null; // that of the check that has waited longest. Typing does not stop it, so it finds out if the server hangs.
let trouble = ""; // why the server has not answered
let timer = 0;

function showState(state, heading, detail = "") {
  byId("answer").dataset.state = state;
  byId("verdict").replaceChildren(element("strong", {}, heading), ` ${detail}`);
  byId("retry").hidden = state !== "refused";
  byId("result").hidden = state !== "flagged" && state !== "clear";
}

function showWaiting() {
  showState("waiting", trouble ? "Not checked yet." : "Checking…", trouble);
}

function scoreRow(label, score, reasons = []) {
  const ownThreshold = reasons.find((reason) => reason.startsWith(`thresholds: ${label} `))?.split(" ").at(-1);
  const name = labelName(label);
  const bar = element("meter", { value: score, ariaLabel: name });
  return element("li", {}, element("span", {}, name), bar, element("span", {}, scoreText(score, ownThreshold ? Number(ownThreshold) : null)));
}

const listed = (names) => new Intl.ListFormat("en").format(names);
const spanNote = (span) => `${labelName(span.label)} ${span.decided_by ? `(${LIST_NAMES[span.decided_by]})` : span.score.toFixed(2)}`;

function explanation(found) {
  const sentences = [];
  if (model.has_post_score) {
    const threshold = settings.threshold ?? model.threshold;
    sentences.push(`The comment's score is ${scoreText(found.score, threshold)}, and the threshold is ${thresholdText(threshold)}.`);
  }
  if (found.reasons) sentences.push(`This site's policy had a say (${found.reasons.map(reasonText).join("; ")}).`);
  if (!found.toxic && found.label_scores?.self_harm >= 0.5) sentences.push("Its author may be telling of self-harm.");
  return sentences.join(" ");
}

function showFound(found) {
  const labels = [...new Set(found.spans.map((span) => labelName(span.label)))].join(", ");
  const words = wording({ hasPostScore: model.has_post_score, labels: model.labels });
  const heading = found.toxic ? `${words.flagged}${labels && ": "}${labels}.` : `${words["not flagged"]}.`;
  showState(found.toxic ? "flagged" : "clear", heading, explanation(found));
  drawMarked(byId("marked"), Array.from(found.text), betweenEdges(found.spans), found.spans, spanNote);
  byId("masked").textContent = found.masked;
  const rows = Object.entries(found.label_scores ?? {}).map(([label, score]) => scoreRow(label, score, found.reasons));
  byId("label-scores").replaceChildren(...rows);
  byId("labels").hidden = !found.label_scores;
}

async function detect(options) {
  const { policy, threshold, style } = settings;
  const text = byId("text").value;
  if (model?.policy !== policy) {
    const about = await describeModel(policy, options);
    if (policy === settings.policy) showModel(about);
  }
  return call("v1/mask", { ...options, body: { text, policy: settings.policy, threshold, style } });
}

async function check(controller) {
  const onWait = (reason) => {
    trouble = reason;
    showWaiting();
  };
  oldest ??= controller;
  try {
    const found = await detect({ signal: controller.signal, onWait });
    if (controller === newest) showFound(found);
  } catch (error) {
    if (controller.signal.aborted) return;
    if (controller === newest) showState("refused", "Not checked.", error.message);
  }
  stopWaiting();
}

// The server has answered, or there is nothing left to ask it.
function stopWaiting() {
  oldest?.abort();
  oldest = null;
  trouble = "";
}

function checkSoon() {
  clearTimeout(timer);
  if (newest !== oldest) newest?.abort();
  newest = new AbortController();
  if (!byId("text").value) {
    stopWaiting();
    return showState("empty", "", "The verdict appears here as you type.");
  }
  showWaiting();
  timer = setTimeout(check, TYPING_PAUSE, newest);
}

function showThreshold() {
  const threshold = settings.threshold ?? model?.threshold ?? null;
  byId("threshold").value = threshold ?? 0.5;
  byId("threshold-value").textContent = threshold === null ? "the model's choice" : thresholdText(threshold);
  byId("override").textContent = model && settings.threshold !== null ? overrideText(threshold, model.threshold) : "";
  byId("default-threshold").disabled = settings.threshold === null;
}

function change(changes) {
  changeSettings(changes);
  showThreshold();
  checkSoon();
}

function showModel(about) {
  model = about;
  changeSettings({ policy: about.policy });
  offerPolicies(byId("policy"), about.policies, about.policy);
  byId("comment-view").classList.toggle("tagger", !about.has_post_score);
  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const languages = about.languages.map((code) => (/^[a-z]{2,3}$/.test(code) ? names.of(code) : code));
  byId("languages").textContent = `This model is meant for comments in ${listed(languages)}.`;
  showThreshold();
}

// Asks the server about its model. If that has changed, so may the default threshold and the verdict on show.
export async function keepCommentCurrent() {
  const { policy } = settings;
  const about = await describeModel(policy);
  if (policy !== settings.policy || JSON.stringify(about) === JSON.stringify(model)) return;
  const isChange = model !== null;
  showModel(about);
  if (isChange) checkSoon();
}

export function startCommentBox() {
  byId("policy").addEventListener("change", ({ target }) => {
    change({ policy: target.value || null, threshold: null }); // a community is tried at its own threshold
    reporting(keepCommentCurrent)();
  });
  byId("text").addEventListener("input", checkSoon);
  byId("retry").addEventListener("click", checkSoon);
  byId("style").addEventListener("change", ({ target }) => change({ style: target.value }));
  byId("threshold").addEventListener("input", ({ target }) => change({ threshold: target.valueAsNumber }));
  byId("default-threshold").addEventListener("click", () => change({ threshold: null }));
  addEventListener("pageshow", checkSoon); // going back to the page may put a text into the box
  byId("style").value = settings.style;
  change({});
}

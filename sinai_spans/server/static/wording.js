// The review's words. A tagger without a post score only marks words, so the page does not call its posts toxic.
const FLAGS = { flagged: "Flagged", "not flagged": "Not flagged" };
const MARKS = { flagged: "Marked", "not flagged": "Nothing marked" };
const VERDICTS = { toxic: "Toxic", clean: "Clean" };
const SPANS = { toxic: "Has spans", clean: "No spans" };

// The name of each of the model's answers and each of the moderator's decisions, by its value.
export function wording({ hasPostScore, labels }) {
  const isAboutToxicity = hasPostScore || labels.includes("toxic");
  return { ...(hasPostScore ? FLAGS : MARKS), ...(isAboutToxicity ? VERDICTS : SPANS) };
}

export const thresholdText = (threshold) => threshold.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 });

// A score has two decimals, or as many more as it takes to show on which side of the threshold it lies.
export function scoreText(score, threshold = null) {
  if (threshold === null) return score.toFixed(2);
  const shownThreshold = Number(thresholdText(threshold));
  const isOnItsSide = (text) => Number(text) >= shownThreshold === score >= threshold;
  const texts = [2, 3, 4, 5, 6].map((decimals) => score.toFixed(decimals));
  // A score that is nearer still is shown at the threshold, or just under it.
  return texts.find(isOnItsSide) ?? (score >= threshold ? shownThreshold : shownThreshold - 1e-6).toFixed(6);
}

// A reason is shown as the server gives it, such as "block: scrub". That of `skip` also has to explain a low score.
export const reasonText = (reason) => (reason.startsWith("skip: ") ? `${reason}, left unread` : reason);

export const overrideText = (chosen, own) =>
  `The slider's ${thresholdText(chosen)} replaces the policy's threshold${own === null ? "" : ` of ${thresholdText(own)}`}.`;

export const countOf = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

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

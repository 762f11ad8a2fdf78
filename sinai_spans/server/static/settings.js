// The key, the policy, the threshold, the style of masking and the id of the review on show. They last as long as the browser's tab.
const NAME = "sinai-spans";
export const settings = { key: "", policy: null, threshold: null, style: "character", review: null };

try {
  Object.assign(settings, JSON.parse(sessionStorage.getItem(NAME)));
} catch {
  // A browser may forbid storage. The settings then last as long as the page.
}

export function changeSettings(changes) {
  Object.assign(settings, changes);
  try {
    sessionStorage.setItem(NAME, JSON.stringify(settings));
  } catch {
    // As above.
  }
}

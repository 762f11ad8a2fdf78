// What every part of the page uses to build and show things.
export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so a post's markup stays text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The key is drawn by the style sheet, so that it is no part of the button's name.
export function button(name, key, properties) {
  const made = element("button", { type: "button", ...properties }, name);
  if (key) made.ariaKeyShortcuts = key;
  return made;
}

export const labelName = (label) => label.replaceAll("_", " ");
export const number = (value) => value.toLocaleString("en");

// Tells a screen reader what has just happened.
export function announce(message) {
  byId("announcement").textContent = message;
}

export function showProblem(error) {
  if (error?.name === "AbortError") return;
  byId("problem").hidden = !error;
  byId("problem-text").textContent = error?.message ?? "";
}

// Runs an action that nobody waits for, and shows its failure.
export const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    showProblem(error);
  }
};

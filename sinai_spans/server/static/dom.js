export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so a post's markup stays text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const labelName = (label) => label.replaceAll("_", " ");

export function showProblem(error) {
  if (error?.name === "AbortError") return;
  byId("problem").hidden = !error;
  byId("problem").textContent = error?.message ?? "";
  if (error?.status === 401) {
    byId("problem").textContent = "This server needs its API key.";
    byId("key-form").hidden = false;
  }
}

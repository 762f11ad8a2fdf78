// Names the file, sheet and column that were read, and lists the others.
import { byId } from "./dom.js";

export let source = null;

function offer(id, choices, chosen) {
  byId(id).replaceChildren(...choices.map((choice) => new Option(choice, choice)));
  if (!choices.includes(chosen)) byId(id).prepend(new Option("Choose…", ""));
  byId(id).value = choices.includes(chosen) ? chosen : "";
  byId(id).parentElement.hidden = !choices.length;
}

export function showSource(shown) {
  source = shown;
  byId("source").hidden = !source;
  if (!source) return;
  byId("file-name").textContent = source.name;
  offer("sheet", source.sheets, source.sheet);
  offer("column", source.columns, source.column);
  const unread = (source.unread ?? []).map((path) => `“${path}”`);
  byId("unread").hidden = !unread.length;
  byId("unread").textContent = `The text under ${new Intl.ListFormat("en").format(unread)} is not checked here.`;
}

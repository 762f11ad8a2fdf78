// Names the file and how it was read, and lists the other ways to read it.
import { byId } from "./dom.js";

const LAYOUT_NAMES = {
  header: "The first row is a header",
  "no-header": "The first row is a post",
  lines: "Each line is one post",
};
export let source = null;

function offer(id, choices, chosen, names = null) {
  byId(id).replaceChildren(...choices.map((choice) => new Option(names ? names[choice] : choice, choice)));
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
  offer("layout", source.layouts, source.layout, LAYOUT_NAMES);
  offer("column", source.columns, source.column);
  byId("encoding").value = source.encoding;
  byId("encodings").hidden = !source.offers_encoding;
  const warnings = source.warnings ?? [];
  byId("warnings").hidden = !warnings.length;
  byId("warnings").textContent = warnings.join(" ");
}

// The query that has the server read a file in this way. A choice that is empty is left to the server.
export function readingQuery({ name, sheet, encoding, layout, column }) {
  const choices = Object.entries({ sheet, encoding, layout, column }).filter(([, value]) => value);
  return new URLSearchParams([["name", name], ...choices]);
}

// Starts the page, and moves between its two views.
import { call } from "./api.js";
import { describeModel, startCommentBox } from "./comment.js";
import { byId, reporting, showProblem } from "./dom.js";
import { startDownloads } from "./downloads.js";
import { startKeys } from "./keys.js";
import { startLibrary } from "./library.js";
import { startOpening } from "./opening.js";
import { startQueue } from "./queue.js";

function showView() {
  const view = location.hash === "#review" ? "review" : "comment";
  document.body.dataset.view = view;
  for (const link of document.querySelectorAll("nav a[href^='#']")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
}

addEventListener("hashchange", showView);
byId("close-problem").addEventListener("click", () => showProblem(null));
showView();
startCommentBox();
startQueue();
startKeys();
startOpening(showView);
startDownloads();
reporting(startLibrary)();
reporting(async () => describeModel(await call("v1/model")))();

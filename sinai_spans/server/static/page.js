// Starts the page, and moves between its two views.
import { keepCommentCurrent, startCommentBox } from "./comment.js";
import { byId, reporting, showProblem } from "./dom.js";
import { ignoreStrayTaps } from "./double-taps.js";
import { startDownloads } from "./downloads.js";
import { startKeys } from "./keys.js";
import { startLibrary } from "./library.js";
import { keepLooking } from "./model.js";
import { startOpening } from "./opening.js";
import { startQueue } from "./queue.js";
import { keepScoresCurrent, startRescoring } from "./rescoring.js";

function showView() {
  const view = location.hash === "#review" ? "review" : "comment";
  document.body.dataset.view = view;
  for (const link of document.querySelectorAll("nav a[href^='#']")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
}

addEventListener("hashchange", showView);
byId("close-problem").addEventListener("click", () => showProblem(null));
showView();
ignoreStrayTaps();
startCommentBox();
startQueue();
startKeys();
startOpening(showView);
startDownloads();
startRescoring();
reporting(startLibrary)();
keepLooking(keepCommentCurrent);
keepLooking(keepScoresCurrent);

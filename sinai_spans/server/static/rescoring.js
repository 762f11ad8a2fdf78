// Scores the review on show again when its model or policy has changed. The moderator's decisions are not touched.
import { byId, number, reporting } from "./dom.js";
import { describeModel, offerPolicies } from "./model.js";
import { queue } from "./queue.js";
import { scorePosts } from "./scoring.js";
import { overrideText } from "./wording.js";

let running = null; // the `goal` of the last scoring, and the `controller` that stops it

function note(message) {
  byId("rescoring").textContent = message;
}

const goalOf = ({ policy, fingerprint, chosenThreshold }) => JSON.stringify([policy, fingerprint, chosenThreshold]);

function stop() {
  running?.controller.abort();
  running = null;
  note("");
}

async function rescore(review, model, signal) {
  const stale = "These scores are from another model, policy or threshold.";
  const options = {
    signal,
    onWait: (reason) => note(`${stale} ${reason}`),
    onProgress: (done) => note(`${stale} Scoring again: ${number(done)} of ${number(review.posts.length)} posts.`),
  };
  try {
    const scored = await scorePosts(review.posts, model, review.chosenThreshold, options);
    const changed = scored.posts.filter((post, index) => post.flagged !== review.posts[index].flagged).length;
    review.replaceScores(scored);
    queue.showNewScores();
    note(`Scored again, which changed the model's answer on ${number(changed)} of the posts. Your decisions are kept.`);
  } catch (error) {
    if (!signal.aborted) note(`${stale} They could not be replaced. ${error.message}`);
  }
}

// Starts to score the review on show if its scores are old, and returns without waiting for that.
export async function keepScoresCurrent() {
  const review = queue?.review;
  if (!review) return;
  const { policy } = review;
  const model = await describeModel(policy);
  if (review !== queue?.review || policy !== review.policy) return;
  offerPolicies(byId("review-policy"), model.policies, model.policy);
  const { chosenThreshold } = review;
  byId("review-override").hidden = chosenThreshold === null;
  if (chosenThreshold !== null) byId("review-override-text").textContent = overrideText(chosenThreshold, model.threshold);
  const goal = goalOf({ ...model, chosenThreshold });
  if (goal === running?.goal) return;
  stop();
  if (goal === goalOf(review.content.scoring)) return;
  running = { goal, controller: new AbortController() };
  rescore(review, model, running.controller.signal);
}

// For when another review, or none, has come on show.
export function followShownReview() {
  stop();
  byId("review-policy").parentElement.hidden = true;
  byId("review-override").hidden = true;
  reporting(keepScoresCurrent)();
}

// Scores the review under a policy, at that policy's own threshold.
function followPolicy(policy) {
  Object.assign(queue.review, { policy, chosenThreshold: null });
  queue.takeKeys();
  reporting(keepScoresCurrent)();
}

export function startRescoring() {
  byId("review-policy").addEventListener("change", ({ target }) => followPolicy(target.value || null));
  byId("policy-threshold").addEventListener("click", () => followPolicy(queue.review.policy));
}

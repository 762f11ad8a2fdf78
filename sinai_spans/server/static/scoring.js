// Has the server score a file's posts, a batch at a time.
import { call } from "./api.js";

const BATCH_POSTS = 256;
const BATCH_CHARACTERS = 200_000;
const LIKELY = 0.5; // a label with this score is named, even on a post that is not flagged

function* batches(posts) {
  let batch = [];
  let size = 0;
  for (const post of posts) {
    const isFull = batch.length === BATCH_POSTS || size + post.text.length > BATCH_CHARACTERS;
    if (batch.length && isFull) {
      yield batch;
      batch = [];
      size = 0;
    }
    batch.push(post);
    size += post.text.length;
  }
  if (batch.length) yield batch;
}

function withScore(post, detection) {
  const labelScores = detection.label_scores ?? {};
  return {
    ...post,
    flagged: detection.toxic,
    score: detection.score,
    likely: Object.keys(labelScores).filter((label) => labelScores[label] >= LIKELY),
    reasons: detection.reasons ?? [],
    spans: detection.spans.map(({ start, end, label }) => ({ start, end, label })),
  };
}

// Returns the `posts` with their scores, and the `scoring` that says what made them.
// `model` is from `describeModel`, and `chosenThreshold` is the slider's, or null for the policy's own.
// `onProgress` is told how many posts are done. The other options are those of `call`.
export async function scorePosts(posts, model, chosenThreshold, { onProgress, ...options }) {
  const scored = [];
  for (const batch of batches(posts)) {
    onProgress(scored.length);
    const body = { texts: batch.map((post) => post.text), policy: model.policy, threshold: chosenThreshold };
    const { results } = await call("v1/detect", { ...options, body });
    scored.push(...batch.map((post, index) => withScore(post, results[index])));
  }
  const scoring = {
    fingerprint: model.fingerprint,
    policy: model.policy,
    labels: model.labels,
    hasPostScore: model.has_post_score,
    chosenThreshold,
    threshold: chosenThreshold ?? model.threshold,
  };
  return { posts: scored, scoring };
}

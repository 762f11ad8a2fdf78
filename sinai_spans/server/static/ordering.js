// Which posts the queue shows, and in what order.
const logOdds = (probability) => Math.log((probability + 1e-6) / (1 - probability + 1e-6));

// A post's rank: the lowest comes first.
const RANKS = {
  worst: (post) => -post.flagged - post.score,
  unsure: (post, threshold) => Math.abs(logOdds(post.score) - logOdds(threshold)),
  file: () => 0,
};

function passes(review, index) {
  const { flagged, label, status } = review.view;
  const post = review.posts[index];
  const { decision } = review.judgements[index];
  const hasLabel = !label || post.likely.includes(label) || review.spans(index).some((span) => span.label === label);
  const hasStatus = !status || status === (decision ?? "to do") || (status === "done" && decision);
  return hasLabel && hasStatus && (!flagged || post.flagged === (flagged === "flagged"));
}

// The indices of the posts that pass the review's filters, in its order.
export function arrange(review) {
  const threshold = review.content.scoring.threshold ?? 0.5;
  const ranks = review.posts.map((post) => RANKS[review.view.order](post, threshold));
  const indices = [...review.posts.keys()].filter((index) => passes(review, index));
  return indices.sort((one, other) => ranks[one] - ranks[other]);
}

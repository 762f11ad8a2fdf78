"""A moderator's training data, and the steps that make its network small."""

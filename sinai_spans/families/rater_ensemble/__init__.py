"""Several rater models that answer as one."""

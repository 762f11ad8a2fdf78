"""The task's metric and the analysis of predictions."""

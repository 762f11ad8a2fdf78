"""The moderator, with its calibration, early exits and passages. Nothing here needs torch."""

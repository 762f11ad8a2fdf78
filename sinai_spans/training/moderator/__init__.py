"""The moderator's training data and the fitting of its calibration."""

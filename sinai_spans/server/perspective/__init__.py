"""Perspective API's protocol, so that its clients need only a new address."""

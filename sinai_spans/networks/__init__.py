"""What the families' torch networks share."""

"""Faster forms of torch's linear, dropout and BiLSTM layers."""

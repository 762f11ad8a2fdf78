"""The model families and the folder that stores them."""

"""The YoungSheldon system: a fine-tuned encoder that classifies each word."""

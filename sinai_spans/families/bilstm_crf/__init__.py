"""The SINAI system: a BiLSTM-CRF over stacked embeddings."""

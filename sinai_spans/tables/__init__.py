"""Posts in and out: CSV, JSON, xlsx, Parquet and frames."""

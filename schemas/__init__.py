"""The records, their Arrow schemas, and the Parquet cache."""

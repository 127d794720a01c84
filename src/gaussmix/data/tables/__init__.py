"""Files of rows: where their table starts, which columns are numbers, and reading them through DuckDB."""

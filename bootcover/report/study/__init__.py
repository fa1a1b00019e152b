"""The figures, tables and page of a study."""

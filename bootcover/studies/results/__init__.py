"""A result folder, and the tables that are made from it."""

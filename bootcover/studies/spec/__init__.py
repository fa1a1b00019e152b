"""What a study says: its keys and their values, and the scenarios that they make."""

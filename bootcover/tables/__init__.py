"""Users' files and frames, in and out."""

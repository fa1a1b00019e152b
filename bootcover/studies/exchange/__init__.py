"""Methods from other programs: data sets go out as files, and their answers come back as one more method."""

"""Running a study: methods on data sets, in batches that go to a result folder."""

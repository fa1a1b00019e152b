import pytest

from bootcover.studies.running import schedule


@pytest.fixture
def computed(monkeypatch):
    """Each (data set, method, target, level) that a run computes for its folder."""
    found, run_batch = [], schedule.run_batch

    def recording(batch):
        found.extend(
            (i, cell.method, cell.estimand, cell.level) for i in batch.datasets for cell in batch.cells
        )
        return run_batch(batch)

    monkeypatch.setattr(schedule, "run_batch", recording)
    return found

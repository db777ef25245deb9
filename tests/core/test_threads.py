import random
import time

import pytest

from ferrule.core.threads import Workers


class Recorder:
    def __init__(self, committed, finished, failing=()):
        self.committed, self.finished, self.failing = committed, finished, failing

    def prepare(self, item):
        time.sleep(random.random() / 1000)
        if item in self.failing:
            raise ValueError(item)
        self.item = item

    def commit(self, item):
        self.committed.append(self.item)

    def finish(self, item):
        time.sleep(random.random() / 1000)
        self.finished.append(self.item)


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_pipeline_commits_in_order(threads):
    committed, finished = [], []
    Workers(threads).pipeline(range(200), lambda: Recorder(committed, finished))
    assert committed == sorted(finished) == list(range(200))


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_the_first_failure_is_the_one_reported(threads):
    stages = Recorder([], [], failing=range(50, 60))
    with pytest.raises(ValueError, match="50"):
        Workers(threads).pipeline(range(200), lambda: Recorder([], [], stages.failing))
    with pytest.raises(ValueError, match="50"):
        Workers(threads).for_each(range(200), stages.prepare)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_background_failure_is_raised(threads):
    with pytest.raises(ZeroDivisionError), Workers(threads).meanwhile(lambda: 1 / 0):
        pass

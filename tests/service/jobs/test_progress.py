import random

from regressd.service.datasets.partitions import ANY_STAGE
from regressd.service.jobs.messages import Tracker


def after_each(reports):
    track = Tracker()
    return [track(*report) or track.progress for report in reports]


def test_the_fraction_never_falls_nor_reaches_one_whatever_the_stages_report():
    chance = random.Random(0)
    seen = after_each((chance.choice(["factoring", "refining", ANY_STAGE]), chance.random()) for _ in range(200))
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert fractions[-1] < 1
    assert ANY_STAGE not in {progress.stage for progress in seen}


def test_a_late_stage_still_has_room_to_advance():
    seen = after_each([("refining", 1.0), ("inference", 0.0), ("resampling", 0.5)])
    assert [progress.stage for progress in seen] == ["refining", "inference", "resampling"]
    assert seen[0].fraction == seen[1].fraction < seen[2].fraction

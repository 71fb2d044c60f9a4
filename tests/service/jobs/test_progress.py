import random

from service.datasets.partitions import ANY_STAGE
from service.jobs import progress
from service.jobs.progress import Tracker


def test_the_fraction_never_falls_nor_reaches_one_whatever_the_stages_report(monkeypatch):
    monkeypatch.setattr(progress, "_REPORT_SECONDS", -1)
    chance, sent = random.Random(0), []
    track = Tracker(sent.append)
    for _ in range(200):
        track(chance.choice(["factoring", "refining", ANY_STAGE]), chance.random())
    fractions = [report.fraction for report in sent]
    assert len(sent) == 200
    assert fractions == sorted(fractions)
    assert fractions[-1] < 1
    assert ANY_STAGE not in {report.stage for report in sent}


def test_a_late_stage_still_has_room_to_advance():
    sent = []
    track = Tracker(sent.append)
    for report in (("refining", 1.0), ("inference", 0.0), ("resampling", 0.5)):
        track(*report)
    assert [report.stage for report in sent] == ["refining", "inference", "resampling"]
    assert sent[0].fraction == sent[1].fraction < sent[2].fraction

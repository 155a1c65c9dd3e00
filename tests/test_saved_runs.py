"""Runs saved in format 1, which every later version must open. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import tailbound as tb

SAVED = Path(__file__).parent / "data" / "format-1"
ACTIONS = json.loads((SAVED / "actions.json").read_text())


def actions_of(policy):
    episodes = [policy.episode(seed) for seed in range(3)]
    steps = list(zip(np.eye(20), [None, *[0, 1, 0, 0, 5] * 4], strict=False))
    return "".join(str(episode.act(*step)) for episode in episodes for step in steps)


@pytest.mark.parametrize("name", ACTIONS)
def test_a_saved_run_opens_whole_and_acts_as_it_did(name):
    run = tb.load(SAVED / name)
    result = json.loads((SAVED / name / "verdict.json").read_text())
    assert (run.verdict.status, run.verdict.episodes) == (result["status"], result["episodes"])
    assert run.verdict.mean_return == pytest.approx(result["mean_return"])
    assert actions_of(run.policy) == ACTIONS[name]

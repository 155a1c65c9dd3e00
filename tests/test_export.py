import json

import gymnasium as gym
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from gamble import Gamble
from toys import Scripted, random_policy

import tailbound as tb
from tailbound.policy.backward import CLASSES
from tailbound.policy.memories import Budget, HeadStart, Nothing, QuantileLevel
from tailbound.risk.grammar import parse, parse_all
from tailbound.runs.exported import Exported

EVERY_TOTAL = [
    "mean(cost) <= 3",
    "min(return) >= 0",
    "max(peak(x)) <= 1",
    "min(lowest(x)) >= -1",
    "mean(last(y)) <= 2",
    "prob(y) <= 1%",
]
CASES = {
    "box": (gym.spaces.Box(0.1, 0.7, (2, 2), np.float64), Budget(parse_all(EVERY_TOTAL), 12), 1),
    "integer box": (gym.spaces.Box(0, 100, (3,), np.int32), Budget((), 12), 1),
    "squashed": (
        gym.spaces.Box(0, 3, (2,)),
        HeadStart(parse_all(EVERY_TOTAL[0]), 12, np.ones(1)),
        2,
    ),
    "discrete": (gym.spaces.Discrete(4, start=-2), Nothing(), 1),
    "multi-discrete": (gym.spaces.MultiDiscrete([2, 5]), Budget(parse_all(EVERY_TOTAL[0]), 12), 3),
    "multi-binary": (gym.spaces.MultiBinary(3), Nothing(), 2),
} | {
    f"quantile level, {name}": (
        gym.spaces.Box(-1, 1, (1,)),
        QuantileLevel(
            parse(EVERY_TOTAL[0]), critic.init(3, (8, 8), jax.random.key(1)), np.float32(2)
        ),
        2,
    )
    for name, critic in CLASSES.items()
}


@pytest.mark.parametrize(("space", "memory", "repeat"), CASES.values(), ids=CASES)
def test_onnxruntime_matches_the_policy_over_whole_episodes(space, memory, repeat, tmp_path):
    squashed = isinstance(memory, HeadStart)  # so that one case covers both
    policy = random_policy(Scripted([], space), memory, repeat, squashed)
    path = tb.export(policy, tmp_path / "policy.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert [entry.version for entry in onnx.load(path).opset_import] == [17]
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    widths = {entry.name: entry.shape[1] for entry in session.get_inputs()}
    assert list(widths) == ["observation", "signals", "memory", "noise"]
    assert (
        len(json.loads(session.get_modelmeta().custom_metadata_map["signals"]))
        == widths["signals"]
        > 0
    )

    ours = theirs = np.zeros((5, widths["memory"]), np.float32)
    step = jax.jit(jax.vmap(policy.step))
    for _ in range(12):
        feed = {name: rng.standard_normal((5, width), np.float32) for name, width in widths.items()}
        feed["signals"] *= rng.choice([0, 0.2, np.nan], feed["signals"].shape, p=[0.3, 0.6, 0.1])
        expected, ours = step(ours, feed["observation"], feed["signals"], feed["noise"])
        action, theirs = session.run(["action", "next_memory"], {**feed, "memory": theirs})
        np.testing.assert_allclose(action, expected, atol=1e-4)
        np.testing.assert_allclose(theirs, ours, atol=1e-4)
        assert action.dtype == (np.int64 if policy.actions.integer else np.float32)
        assert all(row.reshape(space.shape).astype(space.dtype) in space for row in action)


def test_an_exported_file_is_judged_as_its_policy_is(tmp_path):
    policy = random_policy(Gamble(), Budget(parse_all("max(cost) <= 8"), 20))
    path = tb.export(policy, tmp_path / "policy.onnx")
    ours, theirs = (tb.evaluate(p, Gamble, "max(cost) <= 8", episodes=40) for p in (policy, path))
    np.testing.assert_array_equal(ours.totals["cost"], theirs.totals["cost"])


def test_export_never_overwrites_another_file(tmp_path):
    policy, path = random_policy(Gamble(), Nothing()), tmp_path / "policy.onnx"
    tb.export(policy, path)
    saved = tb.export(policy, path).read_bytes()
    with pytest.raises(tb.InputError, match="exists"):
        tb.export(policy.cooled(0), path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("env", [Gamble, "gamble"])
def test_a_file_is_judged_in_batches_on_the_episodes_of_its_policy(env, tmp_path, monkeypatch):
    limit, sizes, step_all = "cvar(cost, 0.9) <= 8", [], Exported.step_all
    like = Gamble() if env is Gamble else gym.make("tailbound/gamble-v0")
    policy = random_policy(like, Budget(parse_all(limit), 20), repeat=2).cooled(0)
    monkeypatch.setattr(Exported, "step_all", lambda *a: sizes.append(len(a[1])) or step_all(*a))
    ours, file = (
        tb.evaluate(each, env, "none", episodes=300, quiet=True).totals
        for each in (policy, tb.export(policy, tmp_path / "policy.onnx"))
    )
    assert ours["cost"].std() > 0 and max(sizes) >= 32
    assert all(np.array_equal(ours[name], file[name]) for name in ours)

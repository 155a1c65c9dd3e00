"""Pages are read as a browser would read them, and figures are checked against their data."""

import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import QUICK, Dice, random_policy

import tailbound as tb
from tailbound.cli.main import run
from tailbound.envs.info import inspect_env
from tailbound.envs.naming import factory_for
from tailbound.policy.memories import Budget, Nothing
from tailbound.reports import response, study_page, totals
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse
from tailbound.rollout.backend import open_backend
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs import replaying
from tailbound.runs.saved import load_metrics, save_run
from tailbound.sweeps.results import Result, save_manifest

DATA = Path(__file__).parent / "data"
HOSTILE = '<script>alert(1)</script>"><img src=x> $\\frac{$ {{ 7*7 }} é'


class Read(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def self_contained(self):
        outside = re.search(r"url\((?!#)|@import", self.text) or "script" in self.tags
        return not outside and all(link.startswith(("#", "data:")) for link in self.links)


class Filmed(Dice):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode
        return np.full((8, 8, 3), 50 * self.t, np.uint8)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    out = tmp_path_factory.mktemp("own")
    return tb.train(Filmed, "cvar(cost, 0.9) <= 9", out=out, repeat=3, tensorboard=True, **QUICK)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("folder", "memory"),
    [("format-2/tail-ppo", "cost so far"), ("format-1/rac", "quantile level of cost so far")],
)
def test_the_page_of_a_run_has_every_part_and_needs_nothing_else(folder, memory):
    assert run(["report", str(DATA / folder), "--figures", "figures"]) == 0
    page, check = Read(Path("report.html")), tb.load(DATA / folder).verdict.checks[0]
    assert page.self_contained
    assert f"{check.status} Episodes may average a cost of at most 20." in page.text
    assert f"mean(cost) is {check.estimate:.4g}" in page.text
    assert "After 20 steps: return" in page.text
    assert "played again" not in page.text  # so they were the verdict's very episodes
    assert {path.stem for path in Path("figures").glob("*.png")} == {
        *("distribution-of-cost", "distribution-of-return", "a-typical-episode"),
        *("the-worst-episode", "training-return", "training-risk-mean-cost"),
        *("a-typical-episode-step-by-step", "the-worst-episode-step-by-step"),
        *("training-multiplier", f"action-by-{memory.replace(' ', '-')}"),
    }
    assert page.tags.count("svg") == 10


def test_an_unfinished_run_shows_no_verdict():
    page = Read(tb.report(DATA / "format-1/unfinished"))
    assert "unfinished This run has no verdict" in page.text


def test_ones_own_environment_is_replayed_only_when_named(own):
    unnamed = Read(tb.report(own))
    assert "--env Filmed" in unnamed.text
    assert "at the average observation" in unnamed.text
    named = Read(tb.report(own, env=Filmed))
    assert f", cost {own.verdict.checks[0].worst:.4g}." in named.text
    assert "played again" not in named.text
    assert "image" not in named.tags
    filmed = Read(tb.report(own, env=Filmed, env_kwargs={"render_mode": "rgb_array"}))
    assert filmed.tags.count("image") == 6  # the start, and after each of two decisions
    assert filmed.self_contained


def test_an_episode_that_goes_otherwise_is_not_passed_off_as_the_verdicts(own, monkeypatch):
    monkeypatch.setattr(Dice, "scale", 0.1)
    assert "The worst episode, played again" in Read(tb.report(own, env=Filmed)).text


def hostile_sweep(own):
    results = []
    for method in ("_plain", HOSTILE):
        for limit, seed in ((9, 0), (9, 1), (8, 0)):
            path = shutil.copytree(own.path, Path("study", str(len(results))))
            limits = (f"cvar(cost, 0.9) <= {limit}",)
            config = own.config | {"constraints": limits, "seed": seed}
            (path / "config.json").write_text(json.dumps(config))
            check = replace(own.verdict.checks[0], constraint=limits[0], limit=limit)
            save_run(path, replace(own, verdict=replace(own.verdict, checks=(check,))))
            results.append(Result(HOSTILE, limits, method, {}, seed, path))
    results.append(replace(results[0], seed=2, path=Path("study/gone"), error=HOSTILE))
    save_manifest(Path("study"), results)
    return "study"


def test_a_sweeps_page_compares_methods_and_keeps_names_as_text(own):
    page = Read(tb.report(hostile_sweep(own), figures="figures", format="pdf"))
    assert page.self_contained
    assert "img" not in page.tags
    assert f"{HOSTILE}: the price of safety" in page.text
    assert "2/3 met, 1 failed" in page.text
    assert f"study/gone {HOSTILE}" in page.text
    assert [path.read_bytes()[:4] for path in Path("figures").iterdir()] == [b"%PDF"] * 10


@pytest.mark.slow
def test_pages_open_in_a_browser_with_no_error_no_request_and_no_sideways_scroll(own):
    browsers = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    one = tb.report(DATA / "format-1/rac", "one.html", baseline=lambda _: 0)
    pages = one, tb.report(hostile_sweep(own), "many.html")
    with browsers.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        for path, width in product(pages, (1280, 360)):
            tab, events = browser.new_page(viewport={"width": width, "height": 900}), []
            for kind in ("console", "pageerror", "dialog", "request"):
                tab.on(kind, lambda event, events=events: events.append(event))
            tab.goto(address := path.resolve().as_uri())
            assert [getattr(event, "url", event) for event in events] == [address]
            assert tab.evaluate("document.documentElement.scrollWidth") == width
            assert tab.locator("svg").count() >= 8


def test_the_words_on_the_price_count_methods_that_are_not_drawn():
    results = [
        Result(
            "t", (limit,), f"m{i}", {}, 0, Path("x"), "met" if i == 8 else "violated", None, i, (1,)
        )
        for i in range(9)
        for limit in ("mean(cost) <= 1", "mean(cost) <= 2", "mean(cost) >= 1")
    ]
    (price,) = [s for s in study_page.page("", results).sections if "price" in s.title]
    assert "is 8 under mean(cost) <= 1, and 8 under mean(cost) <= 2. Only the first 8" in price.text


def test_a_page_is_written_where_the_simulator_is_missing(monkeypatch):
    def missing(*_):
        raise tb.InputError("This needs mujoco.")

    monkeypatch.setattr(replaying, "factory_like", missing)
    assert (
        "played again here. This needs mujoco." in Read(tb.report(DATA / "format-2/tail-ppo")).text
    )


def test_a_report_replaces_only_a_report(own):
    tb.report(DATA / "format-1/unfinished", "page.html")
    tb.report(DATA / "format-1/unfinished", "page.html")
    with pytest.raises(tb.InputError, match="no report wrote it"):
        tb.report(own, own.path / "verdict.json")
    Path("training-return.png").write_text("mine")
    with pytest.raises(tb.InputError, match="no report wrote it"):
        tb.report(own, figures=".")
    assert not Path("report.html").exists()
    assert run(["report", "nowhere"]) == run(["report"]) == 2


def test_tensorboard_gets_each_row_once_while_training_and_afterwards(own):
    tb.train(
        Filmed,
        "cvar(cost, 0.9) <= 9",
        out=own.path,
        repeat=3,
        tensorboard=True,
        resume=True,
        **QUICK,
    )
    tb.report(own, tensorboard="board")
    rows = load_metrics(own.path)
    for folder in (own.path / "tensorboard", Path("board", own.path.name)):
        events = EventAccumulator(str(folder)).Reload().Scalars("cvar(cost, 0.9)")
        assert [event.step for event in events] == [row["steps"] for row in rows]
        assert [event.value for event in events] == pytest.approx(
            [row["cvar(cost, 0.9)"] for row in rows], rel=1e-5
        )


@pytest.mark.parametrize("text", ["cvar(cost, 0.9) <= 8", "cvar(return, worst=25%) >= 8"])
def test_the_marked_tail_is_the_one_that_the_risk_averages(text):
    constraint, values = parse(text), np.random.default_rng(0).poisson(6, 1001).astype(float)
    axes = totals.of_constraint(constraint, values).figure.axes[0]
    whole, tail = ([(b.get_center()[0], b.get_height()) for b in bars] for bars in axes.containers)
    assert sum(share for _, share in whole) == pytest.approx(1, abs=0.01)
    places, shares = np.transpose(tail)
    assert shares.sum() == pytest.approx(constraint.measure.share, abs=0.005)
    assert np.average(places, weights=shares) == pytest.approx(constraint.estimate(values), abs=0.2)


@pytest.mark.parametrize("values", [[0], [5, 5], [0, 1e-9, 1e9], [0.1, 0.3, 0.2 + 0.1], range(999)])
def test_bins_are_few_and_hold_every_episode(values):
    edges = totals.bin_edges(np.array(values, float))
    assert len(edges) <= totals.BINS + 3
    assert np.histogram(values, edges)[0].sum() == len(values)


def test_a_compiled_state_is_replayed_for_drawing_even_if_it_holds_a_key():
    class Walk:
        observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)
        horizon, draw = 5, print

        def reset(self, key):
            return key, jnp.zeros(1)

        def observe(self, state):
            return state[1]

        def step(self, state, action, key):
            return tb.Step((key, state[1] + 1), 2.0, False, {})

    env_info, policy = (
        inspect_env(factory_for(Walk), totals_of(())),
        random_policy(Walk, Nothing(), repeat=2),
    )
    with open_backend(env_info) as backend:
        (episode,) = backend.replay(policy, Seeds(0, Purpose.VERDICT), [3], as_judged=False)
    assert episode.states[1].ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert episode.inputs.ravel().tolist() == [0, 2, 4]
    assert episode.so_far[-1] == 10


def test_the_typical_episode_is_central_and_the_worst_is_at_the_bad_end():
    found = {"return": np.array([9.0, 5, 1, 5, 4]), "cost": np.array([0.0, 3, 2, 7, 7])}
    assert replaying.choose(found, [parse("mean(cost) <= 1")]) == (1, 4)
    assert (
        replaying.choose(found, [])[1]
        == replaying.choose(found, [parse("min(return) >= 1")])[1]
        == 2
    )


def test_the_response_is_what_the_policy_does_after_spending_that_much():
    env, constraint = gym.make("tailbound/gamble-v0"), parse("cvar(cost, 0.9) <= 8")
    policy = random_policy(env, Budget((constraint,), 20)).cooled(0)
    observation, drawn, taken = env.reset(seed=0)[0], [], []
    visited = np.array([policy.inputs(policy.track(policy.start(), jnp.ones(1)), observation)])
    for spent in np.linspace(-8, 8, 17):
        varied = response.with_total(policy.memory, visited, constraint, spent)
        drawn.append(response.response(policy, [varied]).argmax())
        episode = policy.episode()
        episode.act(observation)
        taken.append(episode.act(observation, spent))
    assert drawn == taken
    assert len(set(taken)) > 1

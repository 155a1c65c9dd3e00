"""What we ask of Windows, against mocks. Nothing here starts Ray."""

import ntpath
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from tailbound import children
from tailbound.errors import InputError
from tailbound.sweeps import on_ray, on_slurm, outputs, process
from tailbound.sweeps.results import Result


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    for module in (children, on_slurm):
        monkeypatch.setattr(module, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.delattr(os, "killpg")


def test_a_runs_process_gets_a_console_group_and_a_closed_pipe_is_no_error(monkeypatch):
    popen = mock.Mock()
    popen.return_value.stdin.close.side_effect = OSError(22, "Invalid argument")
    monkeypatch.setattr(subprocess, "Popen", popen)
    monkeypatch.setattr(process, "kill_leftovers", mock.Mock())
    process.Process(print, environment={}).stop()
    assert popen.call_args.kwargs["creationflags"] == 0x200
    assert "process_group" not in popen.call_args.kwargs


def test_only_what_the_child_started_is_killed(monkeypatch):
    def fake(parent, born, *descendants):
        return mock.Mock(
            ppid=lambda: parent, create_time=lambda: born, children=lambda recursive: descendants
        )

    helper = fake(8, 102)
    simulator, older, stranger = fake(7, 101, helper), fake(7, 99), fake(1, 101)
    everyone = [helper, simulator, older, stranger]
    monkeypatch.setattr(children.psutil, "process_iter", lambda: everyone)
    children.kill_leftovers(7, began=100)
    assert [each.kill.called for each in everyone] == [True, True, False, False]


def test_a_stopped_run_gets_to_handle_the_signal(monkeypatch):
    monkeypatch.setattr(os, "kill", killed := mock.Mock())
    before = signal.signal(signal.SIGTERM, handler := mock.Mock())
    try:
        children.terminate_self()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (handler.called, killed.called) == (True, False)


def test_ray_finds_the_config_that_keeps_it_from_asking_and_a_run_keeps_its_home(monkeypatch):
    def driver(*arguments, environment):
        with mock.patch.dict(os.environ, environment):
            yield Path(ntpath.expanduser("~/ray_bootstrap_config.yaml")).read_text()
            os.environ.update(arguments[-1])
            yield ntpath.expanduser("~")

    monkeypatch.setenv("USERPROFILE", r"C:\Users\me")
    monkeypatch.setattr(on_ray, "Process", driver)
    assert list(on_ray.launch([SimpleNamespace(cores=1)], 1, None, {})) == ["{}\n", r"C:\Users\me"]


def test_a_table_that_is_open_in_a_spreadsheet_stops_no_sweep(tmp_path, monkeypatch):
    results, said = [Result("task", (), "ppo", {}, 0, tmp_path / "run")], []
    monkeypatch.setattr(outputs, "write_atomically", mock.Mock(side_effect=PermissionError))
    outputs.Outputs(tmp_path, results, said.append).save(results)
    assert "results.csv is left out of date: it is open in another program" in said[0]


def test_slurm_is_refused_in_words():
    with pytest.raises(InputError, match="Windows"):
        on_slurm.require_slurm({"cluster": "local"})

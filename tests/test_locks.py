"""A folder's lock, on a file system that has no flock."""

import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailbound.errors import InputError
from tailbound.runs import locks
from tailbound.runs.folder import Folder, holds_anything
from tailbound.runs.locks import locked


@pytest.fixture(autouse=True)
def without_flock(monkeypatch, request):
    def unsupported(*_):
        raise OSError(getattr(request, "param", errno.ENOSYS), "no flock")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(locks, "SECONDS_OF_LEASE", 0.2)


def take(path, wait):
    with locked(path, "training", wait):
        return (path / ".lease").read_text()


@pytest.mark.parametrize("without_flock", locks.NO_FLOCK, indirect=True)
def test_the_lock_works_and_leaves_the_folder_as_good_as_empty(tmp_path):
    assert str(os.getpid()) in take(tmp_path, wait=False)
    assert not holds_anything(tmp_path, "config.json")


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize("share_written", [1, 0.5, 0])
def test_the_lock_of_a_run_that_died_elsewhere_is_taken_over(tmp_path, wait, share_written):
    theirs = take(tmp_path, wait).replace(os.uname().nodename, "another-machine")
    (tmp_path / ".lease").write_text(theirs[: int(share_written * len(theirs))])
    (tmp_path / ".lock").write_text("1\nanother-machine\n")  # as version 0.5.0 left it
    assert not holds_anything(tmp_path, "config.json")
    assert "another-machine" not in take(tmp_path, wait)


def test_the_lock_of_a_living_run_is_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "SECONDS_OF_LEASE", 3)
    with ThreadPoolExecutor() as pool:
        with locked(tmp_path, "training") as require_held:
            patient = pool.submit(take, tmp_path, True)
            with pytest.raises(InputError, match="Another process is training"):
                pool.submit(take, tmp_path, False).result()
            assert not patient.done()
            require_held()
        assert patient.result()


def test_a_run_whose_folder_was_taken_over_stops_writing(tmp_path):
    with locked(tmp_path, "training") as require_held:
        (tmp_path / ".lease").unlink()
        with pytest.raises(InputError, match="took over"):
            for step in range(600):
                Folder(tmp_path, require_held).log({"steps": step})
                time.sleep(0.1)

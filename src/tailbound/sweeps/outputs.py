"""The files at the top of a sweep's folder. None is replaced unless it is as a sweep wrote it."""

from collections.abc import Sequence
from pathlib import Path

from tailbound.errors import InputError
from tailbound.runs.files import write_atomically
from tailbound.runs.folder import holds_anything
from tailbound.runs.saved import CONFIG
from tailbound.runs.seals import digest_of_text
from tailbound.sweeps import tables
from tailbound.sweeps.results import MANIFEST, Manifest, Result, read_manifest, save_manifest
from tailbound.sweeps.summary import rows_of
from tailbound.text import Say

TABLES = CSV, MARKDOWN, LATEX = "results.csv", "results.md", "results.tex"
ALIKE_AT_FIRST = 40
"""The bytes at the start of a table that are the same in every sweep."""


class Outputs:
    def __init__(self, out: Path, results: Sequence[Result], say: Say) -> None:
        """It refuses, untouched, a folder in which something of the user's would be replaced."""
        self._out, self._say, self._skipped = out, say, set[str]()
        manifest = read_manifest(out) if (out / MANIFEST).is_file() else None
        if manifest is None and holds_anything(out, MANIFEST) and not _is_bare_sweep(out, results):
            raise InputError(f"{out} already holds other files. Give --out a new or empty folder.")
        self.errors = {run.path: run.error for run in manifest.results} if manifest else {}
        """The errors of the last command's runs."""
        self._written = _digests_in(out, manifest) if manifest else {}
        for name in TABLES:
            if not self._is_replaceable(name, _digest(out / name)):
                raise InputError(
                    f"{out / name} is not as the sweep wrote it, and would be replaced. "
                    "Rename it or delete it."
                )

    def save(self, results: Sequence[Result]) -> None:
        texts = _texts(results, self._out)
        found = {name: _digest(self._out / name) for name in TABLES}
        ours = {name: old for name, old in found.items() if self._is_replaceable(name, old)}
        # The manifest goes first and names both versions, so that a crash disowns neither.
        self._written = {
            name: sorted({digest_of_text(texts[name]), old} - {""}) for name, old in ours.items()
        }
        save_manifest(self._out, results, self._written)
        for name, text in texts.items():
            if name not in ours:
                self._skip(name, "it has been edited")
                continue
            try:
                write_atomically(self._out / name, text)
            except PermissionError:  # on Windows, a file that is open cannot be replaced
                self._skip(name, "it is open in another program, or protected")

    def _is_replaceable(self, name: str, digest: str) -> bool:
        return not digest or digest in self._written.get(name, ())

    def _skip(self, name: str, cause: str) -> None:
        if name not in self._skipped:
            self._skipped.add(name)
            self._say(
                f"{self._out / name} is left out of date: {cause}. "
                "Move it away, and the same command writes it anew."
            )


def _texts(results: Sequence[Result], out: Path) -> dict[str, bytes]:
    rows = rows_of(results)
    return {
        CSV: tables.as_csv(results, out).encode(),
        MARKDOWN: f"{tables.table(rows, 'markdown')}\n".encode(),
        LATEX: f"{tables.table(rows, 'latex')}\n".encode(),
    }


def _digest(path: Path) -> str:
    """Empty if there is nothing there."""
    try:
        return digest_of_text(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError:
        return "unreadable"


def _digests_in(out: Path, manifest: Manifest) -> dict[str, list[str]]:
    """Up to version 0.5.0 none were kept, so a table is known by its heading and its length."""
    if manifest.tables is not None:
        return manifest.tables

    def outline(text: bytes) -> tuple[bytes, int]:
        return b"".join(text.splitlines())[:ALIKE_AT_FIRST], len(text.splitlines())

    return {
        name: [_digest(out / name)]
        for name, text in _texts(manifest.results, out).items()
        if (out / name).is_file() and outline((out / name).read_bytes()) == outline(text)
    }


def _is_bare_sweep(out: Path, results: Sequence[Result]) -> bool:
    """So that deleting a damaged manifest costs no run."""
    return not (out / MANIFEST).exists() and any((r.path / CONFIG).is_file() for r in results)

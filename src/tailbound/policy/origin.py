"""What a trained policy carries with it about its training."""

from dataclasses import dataclass

from tailbound.risk.history import History


@dataclass(frozen=True)
class Origin:
    env: str = ""
    env_kwargs: str = "{}"
    """JSON."""
    own_env: bool = True
    horizon: int | None = None
    """Where episodes were cut, if anywhere."""
    constraints: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Signals that `info` left out at some steps."""
    histories: tuple[tuple[str, History], ...] = ()
    """By the name of the total, for later verdicts on the same environment."""

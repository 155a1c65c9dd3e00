"""The methods, a file each. A method is a frozen dataclass of settings that follows `Method`."""

from tailbound.algos.method import Method
from tailbound.algos.ppo import PPO
from tailbound.algos.ppo_lag import PPOLag
from tailbound.algos.rac import RAC
from tailbound.algos.rac_paper import RACPaper
from tailbound.algos.tail_ppo import TailPPO
from tailbound.errors import InputError, did_you_mean

METHODS = {method.name: method for method in (TailPPO, RAC, RACPaper, PPOLag, PPO)}


def resolve(algo: str | Method) -> Method:
    if isinstance(algo, Method) and not isinstance(algo, type):
        return algo
    if not isinstance(algo, str) or algo not in METHODS:
        raise InputError(
            f"Unknown method {algo!r}.{did_you_mean(str(algo), METHODS)} "
            f"The methods are {', '.join(METHODS)}."
        )
    return METHODS[algo]()

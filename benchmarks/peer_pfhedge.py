# /// script
# requires-python = ">=3.11"
# dependencies = ["pfhedge==0.23.0"]
# ///
"""pfhedge on the market of our `hedge`, by gradients through its paths, for so many seconds.

    uv run benchmarks/peer_pfhedge.py SECONDS [SEED]

It sees what our policy sees, in units of about 1, and its learning rate falls to 0.
"""

import sys
import time
from typing import Any

import torch
from pfhedge.features import ModuleOutput
from pfhedge.instruments import BrownianStock, EuropeanOption
from pfhedge.nn import BlackScholes, ExpectedShortfall, Hedger, MultiLayerPerceptron

FEE, DAYS, SPOT, PREMIUM = 0.002, 30, 100, 2.2872


class Closing(Hedger):
    """pfhedge charges no fee for closing the position, and the task does."""

    def compute_portfolio(self, derivative: Any, hedge: Any = None) -> torch.Tensor:
        holding, spot = self.compute_hedge(derivative)[:, 0, :-1], derivative.ul().spot
        traded = holding.diff(prepend=0 * holding[:, :1], append=0 * holding[:, :1]).abs()
        return (holding * spot.diff()).sum(-1) - FEE * (traded * spot).sum(-1)


class Scaled(torch.nn.Module):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs * torch.tensor([25, 40, 3, 3]) - torch.tensor([0, 1.6, 1.5, 1.5])


seconds, seed = float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
torch.manual_seed(seed)
call = EuropeanOption(BrownianStock(sigma=0.2, dt=1 / 365), maturity=(DAYS - 1e-6) / 365)
delta = ModuleOutput(formula := BlackScholes(call), formula.inputs())
network = torch.nn.Sequential(Scaled(), MultiLayerPerceptron(4))
inputs = ["log_moneyness", "time_to_maturity", "prev_hedge", delta]
hedger = Closing(network, inputs, ExpectedShortfall(0.05))
optimiser, began, paths = torch.optim.Adam(network.parameters()), time.perf_counter(), 0
while (left := 1 - (time.perf_counter() - began) / seconds) > 0:
    optimiser.param_groups[0]["lr"], paths = 0.005 * left, paths + 10_000
    hedger.fit(call, None, 5, 2_000, optimizer=optimiser, verbose=False, validation=False)
with torch.no_grad():
    tail = PREMIUM - SPOT * float(hedger.compute_loss(call, n_paths=200_000))
assert call.ul().spot.shape[1] == DAYS + 1
print(f"pfhedge {seed}: {paths * DAYS:,} steps in {seconds:.0f} s: {tail:.4f}")

"""L-BFGS for a stack of seeds, each with its own history and line search."""

from collections.abc import Iterable
from types import SimpleNamespace

import torch
from torch import Tensor

SUFFICIENT_DECREASE, CURVATURE = 1e-4, 0.9  # Wolfe's conditions
MOST_RETREATS = 10


class LBFGS:
    """A step is one evaluation of the full-batch loss, so no seed waits for another's line search.

    At each step a seed accepts its trial point and turns to a new direction, or tries a shorter or a longer
    stride along the old one. Parameters must have the seeds on their first axis, unless there is one seed.
    """

    ITERATIONS = 20

    def __init__(
        self, params: Iterable[Tensor], seeds: int = 1, lr: float = 1.0, history: int = 10, iterations: int = ITERATIONS
    ) -> None:
        if min(history, iterations) < 1 or lr <= 0:
            raise ValueError("L-BFGS needs lr above 0, and history and iterations from 1")
        self.parameters, self.seeds, self.history = list(params), seeds, history
        self.param_groups = [{"lr": lr}]
        point = self._flat(self.parameters)
        self.state = SimpleNamespace(
            point=point,  # the last accepted one, with its loss, gradient and slope along `direction`
            loss=point.new_full((seeds,), torch.inf),
            gradient=torch.zeros_like(point),
            direction=torch.zeros_like(point),
            slope=point.new_zeros(seeds),
            stride=point.new_zeros(seeds),
            retreats=point.new_zeros(seeds),
            # Moves s, then changes of gradient y, in a ring. The last slot of each takes the pairs not kept.
            pairs=point.new_zeros(seeds, 2, history + 1, point.shape[1]),
            products=point.new_zeros(seeds, 2, history + 1, history + 1, dtype=torch.float64),  # s·y and y·y
            stamps=point.new_zeros(seeds, history + 1, dtype=torch.int64),  # when each was kept; 0 if empty
            scale=point.new_zeros(seeds),  # of the initial inverse Hessian; 0 until a pair is kept
        )

    def zero_grad(self) -> None:
        """Also moves the parameters to the next trial point."""
        self._write(torch.addcmul(self.state.point, self.state.direction, self.state.stride[:, None]))
        for parameter in self.parameters:
            parameter.grad = None

    def settle(self) -> None:
        self._write(self.state.point)

    @torch.no_grad()
    def step(self, losses: Tensor) -> None:
        state = self.state
        gradient = self._flat(torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters)
        promised = state.stride * state.slope
        decreased = losses <= state.loss + SUFFICIENT_DECREASE * promised
        still_steep = torch.linalg.vecdot(gradient, state.direction) < CURVATURE * state.slope
        extend = decreased & still_steep & (state.retreats == 0)
        # Giving up lets the search recover when the loss itself moves, as it does among peers.
        accept = (decreased & ~extend) | (state.retreats >= MOST_RETREATS)

        move = state.direction * (state.stride * accept)[:, None]
        state.point += move
        gradient = torch.where(accept[:, None], gradient, state.gradient)
        state.direction = self._direction(move, gradient - state.gradient, gradient)
        state.gradient = gradient
        state.slope = torch.linalg.vecdot(gradient, state.direction)

        parabola_minimum = (-promised / (2 * (losses - state.loss - promised))).nan_to_num(0).clamp(0.1, 0.5)
        retry = state.stride * torch.where(extend, 4.0, parabola_minimum)
        state.stride = torch.where(accept, self.param_groups[0]["lr"], retry)
        state.retreats = torch.where(accept, 0, state.retreats + ~decreased)
        state.loss = torch.where(accept, losses, state.loss)

    def _direction(self, move: Tensor, change: Tensor, gradient: Tensor) -> Tensor:
        """Minus the inverse Hessian times the gradient, in the compact form of Byrd, Nocedal and Schnabel (1994)."""
        state, size = self.state, self.history
        seed = torch.arange(self.seeds, device=move.device)
        curvature = torch.linalg.vecdot(move, change)
        keep = curvature > 1e-10
        slot = torch.where(keep, state.stamps[:, :size].argmin(1), size)
        state.pairs[seed, 0, slot], state.pairs[seed, 1, slot] = move, change
        state.stamps[seed, slot] = state.stamps[:, :size].amax(1) + 1

        pairs = state.pairs.flatten(1, 2)
        with_change, with_gradient = (torch.stack([change, gradient], 1) @ pairs.mT).double().unbind(1)
        with_change = with_change.unflatten(1, (2, -1))
        state.products[seed, :, :, slot] = with_change
        state.products[seed, 1, slot] = with_change[:, 1]
        state.scale = torch.where(keep, curvature / with_change[seed, 1, slot], state.scale).to(move.dtype)
        cautious = gradient.abs().sum(1).clamp_min(1).reciprocal()
        scale = torch.where(state.scale > 0, state.scale, cautious)[:, None]

        stamps = state.stamps[:, :size]
        sy, yy = state.products[:, :, :size, :size].unbind(1)
        sg, yg = with_gradient.unflatten(1, (2, -1))[:, :, :size].unbind(1)
        filled = stamps > 0
        triangle = sy * (stamps[:, :, None] <= stamps[:, None, :]) * filled[:, :, None] + (~filled).diag_embed()
        first = torch.linalg.solve_ex(triangle, sg[..., None]).result[..., 0]
        middle = sy.diagonal(dim1=1, dim2=2) * first + scale * ((yy @ first[..., None])[..., 0] - yg)
        second = torch.linalg.solve_ex(triangle.mT, middle[..., None]).result[..., 0]
        mix = torch.nn.functional.pad(torch.stack([-second, scale * first], 1), (0, 1)).flatten(1).to(move.dtype)
        return (mix[:, None] @ pairs)[:, 0].addcmul_(gradient, scale, value=-1)

    def state_dict(self) -> dict[str, Tensor]:
        return vars(self.state)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.state = SimpleNamespace(**{name: value.to(self.state.point.device) for name, value in state.items()})

    def _flat(self, tensors: Iterable[Tensor]) -> Tensor:
        return torch.cat([tensor.detach().reshape(self.seeds, -1) for tensor in tensors], 1)

    @torch.no_grad()
    def _write(self, flat: Tensor) -> None:
        parts = flat.split([parameter.numel() // self.seeds for parameter in self.parameters], 1)
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.copy_(part.reshape(parameter.shape))

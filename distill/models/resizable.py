"""Buffers whose sizes depend on the data."""

from typing import Any

from torch import nn


class Resizable(nn.Module):
    """A module whose buffers get their sizes when it is fitted or loaded."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state_dict:
                setattr(self, name, buffer.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *others)

"""What a trace holds besides its draws."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from gpusampler.core.protocols import Arrays, Variable
from gpusampler.core.settings import Settings

FORMAT_VERSION = 1
# Root attributes that a trace may lack, as those of release 0.1.0 do. All but the first are JSON.
PROVENANCE = ("gpusampler_version", "priors", "inputs", "columns")

# "running" also describes a run that was killed; "finished" one that made its draws and met neither rule.
Status = Literal["running", "converged", "stable", "finished", "interrupted", "out of budget", "failed"]
RELIABLE: tuple[Status, ...] = ("converged", "stable")  # the results of any other fit are marked


@dataclass(frozen=True, kw_only=True)
class Header:
    """What never changes in a trace."""

    settings: Settings
    warmup: int
    reading: dict[str, Any]
    coords: Mapping[str, np.ndarray]
    variables: Mapping[str, Variable]
    provenance: Mapping[str, str] = field(default_factory=dict)  # by the names in PROVENANCE


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a run has come. It is committed together with the sampler's state."""

    status: Status = "running"
    iterations: int = 0  # made so far, counting the start and the warm-up
    draws: int = 0
    target: int | None = None  # draws a chain, or None to run until a stopping rule is met
    until_converged: bool = False  # being stable does not end the run
    seconds: float = 0.0
    device: str = "cpu"
    widths: dict[str, int] = field(default_factory=dict)  # the longest that each growing dimension has been

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def encode(self) -> bytes:
        fields = asdict(self)
        if not self.until_converged:  # the first readers of format 1 do not know the key
            del fields["until_converged"]
        return json.dumps(fields).encode()


def attributes(header: Header, progress: Progress) -> dict[str, Any]:
    """The root attributes of a fit."""
    return {
        "gpusampler_format": FORMAT_VERSION,
        "model": header.settings.model,
        "settings": json.dumps(asdict(header.settings)),
        "reading": json.dumps(header.reading),
        "warmup": header.warmup,
        "chains": header.settings.chains,
        "draws": progress.draws,
        "converged": int(progress.converged),
        "status": progress.status,
        "seconds": progress.seconds,
        "device": progress.device,
        **header.provenance,
    }


def encode_states(states: Sequence[Arrays]) -> bytes:
    """The batches' states as one .npz archive."""
    arrays: dict[str, Any] = {
        f"{at}/{name}": x for at, state in enumerate(states) for name, x in state.items()
    }
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    return archive.getvalue()


def decode_states(data: bytes, batches: int) -> list[Arrays]:
    states: list[Arrays] = [{} for _ in range(batches)]
    if data:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            for key, values in archive.items():
                at, name = key.split("/", 1)
                states[int(at)][name] = values
    return states

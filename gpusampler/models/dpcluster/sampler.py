"""The mixture sampler, with two further moves for Gaussians in many dimensions."""

from dataclasses import dataclass

from gpusampler.models.dpcluster.heavy_sweeps import sweep_heavy
from gpusampler.models.dpcluster.likelihood import GaussianLikelihood
from gpusampler.models.dpcluster.reseating import reseat
from gpusampler.sampling.interface import Arrays, Tick
from gpusampler.sampling.mixture.chain import pack, unpack
from gpusampler.sampling.mixture.sampler import MixtureSampler


@dataclass(frozen=True)
class GaussianSampler(MixtureSampler):
    likelihood: GaussianLikelihood
    visits: int = 0  # of points, by `reseat`
    heavy_sweeps: int = 0  # under an HDP

    def step(self, state: Arrays, tick: Tick) -> Arrays:
        if self.moves and self.visits:
            context = self.likelihood, self.hierarchical, self.visits, tick.rng
            chains = [reseat(chain, *context) for chain in unpack(state)]
            if self.hierarchical:
                chains = [
                    sweep_heavy(chain, self.likelihood, self.heavy_sweeps, tick.rng) for chain in chains
                ]
            state = pack(chains)
        return super().step(state, tick)

"""The mixture sampler, with two further moves for Gaussians in many dimensions."""

from dataclasses import dataclass

from gpusampler.core.protocols import Arrays, Iteration
from gpusampler.families.dpcluster.heavy_sweeps import sweep_heavy
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.families.dpcluster.reseating import reseat
from gpusampler.mcmc.mixture.chain import pack, unpack
from gpusampler.mcmc.mixture.sampler import MixtureSampler


@dataclass(frozen=True)
class GaussianSampler(MixtureSampler):
    likelihood: GaussianLikelihood
    visits: int = 0  # of points, by `reseat`
    heavy_sweeps: int = 0  # under an HDP

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        if self.moves and self.visits:
            context = self.likelihood, self.hierarchical, self.visits, iteration.rng
            chains = [reseat(chain, *context) for chain in unpack(state)]
            if self.hierarchical:
                chains = [
                    sweep_heavy(chain, self.likelihood, self.heavy_sweeps, iteration.rng) for chain in chains
                ]
            state = pack(chains)
        return super().step(state, iteration)

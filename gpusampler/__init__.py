"""Fast MCMC for Dirichlet-process models of marathon results, on CUDA and CPU."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

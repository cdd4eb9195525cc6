"""The command line. Each module here registers its commands on `app.app`."""

from gpusampler.cli.app import main

__all__ = ["main"]

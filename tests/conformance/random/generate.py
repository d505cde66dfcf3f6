"""Writes seeded random programs as conformance cases, with the results that JAX gives on the CPU."""

import argparse
import warnings
import zlib
from pathlib import Path

import batches
import control
import grids
import jax
import kernels
import libraries
import mixtures
import networks
from case import Random

MODULES = libraries, kernels, control, batches, grids, mixtures, networks
FAMILIES = {family.__name__: family for module in MODULES for family in module.FAMILIES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="cases of each family")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="default: all")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    warnings.filterwarnings("ignore", "Some donated buffers")
    for name in options.family or FAMILIES:
        for number in range(options.count):
            case = FAMILIES[name](Random([options.seed, zlib.crc32(name.encode()), number]))
            case.write(options.folder / f"{name}_{number}")


if __name__ == "__main__":
    main()

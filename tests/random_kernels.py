"""Dropouts as people write them. Each is made from a source of uniform numbers."""

import itertools

import numpy as np
import torch


def dropout_from(uniform, rate=1.0):
    def dropout(x, p=0.5, training=True, inplace=False):
        if not training or p == 0:
            return x
        scale = (uniform(x) >= p * rate) / (1 - p) if p < 1 else torch.zeros(x.shape)
        return x.mul_(scale) if inplace else (x * scale).to(x.dtype)

    return dropout


def own_generator():
    generator = torch.Generator().manual_seed(7)
    return lambda x: torch.rand(x.shape, generator=generator)


def own_numpy():
    generator = np.random.default_rng(7)
    return lambda x: torch.from_numpy(generator.random(x.shape, dtype=np.float32))


def hashed(x, start):
    """splitmix64 of each element's count."""
    z = (np.arange(x.numel(), dtype=np.uint64) + np.uint64(start)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
    return torch.from_numpy((z >> np.uint64(40)).astype(np.float32) / 2**24).view(x.shape)


def counter_hash(step=1 << 32):
    starts = itertools.count(0, step)
    return lambda x: hashed(x, next(starts))


def started_from_torch():
    generators = []

    def uniform(x):
        generators[:] = generators or [torch.Generator().manual_seed(int(torch.randint(1 << 30, ())))]
        return torch.rand(x.shape, generator=generators[0])

    return uniform

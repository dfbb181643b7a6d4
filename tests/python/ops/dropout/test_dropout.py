"""The kernel's draws: their rate, their independence, and the portable form's."""

import pytest
import torch
from scipy.stats import chi2, norm

from edgewise.ops.dropout.primitives import Dropout


def mask(seed, shape, chance=0.5):
    return Dropout(torch.ones(shape), torch.tensor(seed), chance, 1.0).run()


def standardized(seed, shape, chance):
    return (mask(seed, shape, chance).double() - (1 - chance)) / (chance * (1 - chance)) ** 0.5


def assert_fits(statistic, freedom):
    """On both sides, since draws that are too even are not independent either."""
    assert chi2.ppf(1e-6, freedom) < statistic < chi2.isf(1e-6, freedom)


@pytest.mark.parametrize("chance", [0.01, 0.1, 0.5, 0.6, 0.99])
@pytest.mark.parametrize("shape", [(2048, 512), (256, 4096), (700, 1433)])
def test_rows_and_columns_are_binomial(chance, shape):
    draws = standardized(3, shape, chance)
    assert abs(draws.sum()) < norm.isf(1e-7) * draws.numel() ** 0.5
    for dim in (0, 1):
        assert_fits(draws.sum(dim).square().sum() / shape[dim], shape[1 - dim])


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_no_two_places_are_correlated_at_any_distance(chance):
    count = 1 << 20
    spectrum = torch.fft.rfft(standardized(11, count, chance)).abs().square()
    by_distance = torch.fft.irfft(spectrum)[1 : count // 2]
    assert by_distance.abs().max() < norm.isf(1e-12) * count**0.5
    assert_fits(by_distance[:4096].square().sum() / count, 4096)


@pytest.mark.parametrize("distance", [1, 8, 128, 4096])
def test_every_pattern_of_eight_is_as_likely(distance):
    bits = mask(5, (-(-128_000 // distance), 8, distance)).long()
    counts = (bits << torch.arange(8).view(8, 1)).sum(1).flatten().bincount(minlength=256).double()
    assert_fits((counts - counts.mean()).square().sum() / counts.mean(), 255)


def test_calls_with_neighbouring_seeds_are_independent():
    signs = torch.stack([mask(seed, 20_000) for seed in range(64)]) * 2 - 1
    products = (signs @ signs.t())[tuple(torch.triu_indices(64, 64, 1))]
    assert_fits(products.square().sum() / 20_000, len(products))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("density", [1, 0.02])
def test_the_portable_form_has_the_same_bits(isa, dtype, density):
    x = (torch.randn(131, 77) * (torch.rand(131, 77) < density)).to(dtype)
    x[::9, 5], x[::7, 6] = torch.inf, torch.nan
    call = Dropout(x, torch.tensor((1 << 62) - 12345), 0.3, 1.4375)
    torch.testing.assert_close(call.native(), call.portable(), rtol=0, atol=0, equal_nan=True)

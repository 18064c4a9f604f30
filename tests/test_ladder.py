"""The knowledge ladder: what each rung may know, and its tables on made-up scores."""

from types import SimpleNamespace

import pytest
import torch

from denoise_lib import Study, load
from denoise_lib.data.miniature import miniature
from denoise_lib.data.sources import Bundled
from denoise_lib.estimation.knowledge import RUNGS, kept_back, true_noise
from denoise_lib.filters import binomial_blur
from denoise_lib.methods.ladder import TESTS
from denoise_lib.study import knowledge
from tests.helpers import CPU

CLEAN = Bundled("chelsea").load()


def test_the_true_noise_has_the_planted_level_curve_and_spectrum():
    noise = 0.2 * CLEAN * binomial_blur(torch.randn(1, *CLEAN.shape))[0]
    found = true_noise(CLEAN + noise, CLEAN, 200)
    assert found.sigma == pytest.approx(noise.std().item(), rel=0.05)
    # The blur's taps have a sum of squares of (6 / 16)^2, and it passes 85% of its power below a quarter cycle.
    assert found.levels[:, 3:7].numpy() == pytest.approx(0.2 * 6 / 16 * found.brightness[:, 3:7].numpy(), rel=0.15)
    assert found.coarse_share == pytest.approx(0.85, abs=0.03)


def test_each_rung_knows_one_thing_more():
    def known(told, strength, by_brightness, is_blurred):
        field = torch.randn(1, *CLEAN.shape, generator=torch.Generator().manual_seed(0))
        noise = (binomial_blur(field) if is_blurred else field)[0] * CLEAN**by_brightness
        noisy = (CLEAN + strength * noise / noise.std()).clamp(0.1, 0.7)
        return kept_back(true_noise(noisy, CLEAN.clamp(0.1, 0.7), 100), told)

    def is_even(noise):
        return noise.levels.std() < 1e-6

    assert known("nothing", 0.02, 0, False).sigma == known("nothing", 0.05, 1, True).sigma
    assert known("level", 0.02, 1, True).sigma == pytest.approx(0.02, rel=0.1)
    assert [bool(is_even(known(told, 0.02, 1, True))) for told in RUNGS] == [True, True, False, False, False]
    assert [bool((known(told, 0.02, 1, True).colour == 1).all()) for told in RUNGS] == [True, True, True, False, False]


def test_the_rungs_differ_in_nothing_but_what_they_are_told():
    runs = Study("cpu").ladder()
    assert len({run.method.model_dump_json(exclude={"told"}) for run in runs.values()}) == 1
    noises = []
    for told in ("nothing", "truth"):
        torch.manual_seed(0)
        method = runs[told, 0].method.miniature()
        made = method.batches(miniature(runs[told, 0].task), CPU, 0).made
        noises.append(torch.stack([each.noise.float() / each.noise.float().norm() for each in made]))
    assert torch.allclose(*noises, atol=1e-3)


def test_a_saved_rung_is_still_told_only_its_own_part(tmp_path):
    method = Study("cpu").ladder()["level", 0].method
    method.model(method.network()).save(tmp_path / "rung.safetensors")
    (noise,) = load(tmp_path / "rung.safetensors").network.measure([CLEAN + 0.1 * CLEAN * torch.randn_like(CLEAN)])
    assert noise.sigma and noise.levels.std() < 1e-6


@pytest.mark.parametrize(("seeds", "over"), [(1, "68 scenes"), (3, "3 seeds")])
def test_a_rungs_step_is_taken_over_seeds_or_else_over_scenes(seeds, over):
    def made_up(psnr):
        return SimpleNamespace(findings={noise: [psnr] * len(task.splits.test) for noise, task in TESTS.items()})

    ladder = {(told, seed): made_up(30 + seed + rung**2) for seed in range(seeds) for rung, told in enumerate(RUNGS)}
    gain = knowledge.worth_of_knowing(ladder)["banding noise"]
    assert (gain.gap, gain.over, gain.word) == (pytest.approx(5), over, "better")
    assert len(knowledge.tidy(ladder)) == 6 * 5 * seeds

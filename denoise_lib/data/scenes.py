"""Splitting images by scene, so that no network is tested on something that it has seen."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from denoise_lib.data.partners import listed
from denoise_lib.data.sources import Item, Middle, Splits
from denoise_lib.settings import digest

ENOUGH_SCENES = 5
"""An interval over scenes needs this many."""
FEW_SCENES = 100
"""Pools of 3 scenes differ plainly, and pools of 200 do not. This errs towards calling a pool small."""
VALIDATION_IMAGES = 16
VALIDATION_SIDE = 128


def scenes_in(items: Iterable[Item]) -> list[str]:
    """The scenes in an order that looks random, and depends on their names alone."""
    return sorted({item.scene for item in items}, key=digest)


def has_few_scenes(splits: Splits) -> bool:
    """Whether the two pools may differ in what they show. CT's do not: all patients have the same tissues."""
    return splits.modality != "ct" and min(len(scenes_in(pool)) for pool in (splits.noisy, splits.clean)) < FEW_SCENES


def of_scenes(items: Iterable[Item], scenes: Iterable[str]) -> list[Item]:
    wanted = set(scenes)
    return [item for item in items if item.scene in wanted]


def set_aside_test(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Training and test images. A fifth of the scenes is tested, and at least five; of under ten scenes, a third."""
    scenes = scenes_in(items)
    is_small = len(scenes) < 2 * ENOUGH_SCENES
    count = max(1, len(scenes) // 3) if is_small else max(ENOUGH_SCENES, len(scenes) // 5)
    return of_scenes(items, scenes[count:]), of_scenes(items, scenes[:count])


def for_validation(items: Sequence[Item], side: int = VALIDATION_SIDE) -> list[Item]:
    """The middles of a few images, spread through `items`. They are scored often, so they are kept small."""
    stride = -(-len(items) // VALIDATION_IMAGES) or 1
    return [
        replace(item, clean=Middle(item.clean, side), noisy=Middle(item.noisy, side) if item.noisy else None)
        for item in items[::stride]
    ]


def split_by_scene(
    title: str, credit: str, training: Sequence[Item], test: list[Item], side: int = VALIDATION_SIDE
) -> Splits:
    """From five training scenes on, a few go to validation. The others alternate between the two pools."""
    scenes = scenes_in(training)
    count = min(VALIDATION_IMAGES, max(1, len(scenes) // 10)) if len(scenes) >= ENOUGH_SCENES else 0
    validation = for_validation(of_scenes(training, scenes[:count]), side)
    noisy, clean = of_scenes(training, scenes[count::2]), of_scenes(training, scenes[count + 1 :: 2])
    return Splits(title, credit, noisy + clean, noisy, clean, test, validation)


def shown(splits: Splits) -> list[tuple[str, int, int, str]]:
    """For each part of a split: its use, how many scenes and images it has, and the first scenes' names."""
    parts = {"noisy pool": splits.noisy, "clean pool": splits.clean, "validation": splits.validation}
    rows = []
    for use, items in (parts | {"test": splits.test}).items():
        scenes = sorted({item.scene for item in items})
        rows.append((use, len(scenes), len(items), listed(scenes, most=ENOUGH_SCENES)))
    return rows

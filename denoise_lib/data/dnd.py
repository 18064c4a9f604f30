"""The Darmstadt Noise Dataset. Its clean images are not public, so it can only be submitted."""

from collections.abc import Iterator

import h5py
import torch
from torch import Tensor

from denoise_lib.data.local import LocalFile, find
from denoise_lib.data.sources import require
from denoise_lib.errors import StudyError

IMAGES = 50


def boxes() -> Iterator[tuple[str, list[Tensor]]]:
    """Each image's name and the 20 crops that the benchmark scores."""
    found = {path.name: path for path in find("dnd", "*.mat") if "images_srgb" in path.parts or path.name == "info.mat"}
    info, *images = (LocalFile("dnd", found.get(f"{n:04d}.mat" if n else "info.mat")) for n in range(IMAGES + 1))
    require([info, *images])
    for index, image in enumerate(images):
        try:
            with h5py.File(info.location) as file:
                corners = file[file["info/boundingboxes"][()].flat[index]][()].T.astype(int)
            with h5py.File(image.location) as file:
                pixels = torch.from_numpy(file["InoisySRGB"][()]).float().transpose(1, 2)
        except (OSError, KeyError) as error:
            raise StudyError(f"{image.location} or info.mat is damaged, or is not DND's file of that name.") from error
        # MATLAB counts from 1 and includes the last row and column.
        yield (
            image.location.stem,
            [pixels[:, top - 1 : bottom, left - 1 : right] for top, left, bottom, right in corners],
        )

"""Every kernel, run by a daemon under NVIDIA's compute-sanitizer tools."""

import shutil

import numpy as np
import pytest
from PIL import Image

import gpufeed
from gpufeed import transforms as T

pytestmark = pytest.mark.real_gpu

CHAINS = [
    [T.RandomResizedCrop(61), T.RandomHorizontalFlip(), T.ToDtype("bfloat16", scale=True)],
    [T.Resize(40), T.CenterCrop(50), T.ToDtype("float32"), T.Normalize(3, 2), T.ChannelsFirst()],
    [T.CenterCrop((75, 133))],
    [T.Resize((40, 300))],
    [T.ToDtype("float16"), T.Resize((300, 9))],
    [T.RandAugment(interpolation="bilinear"), T.Resize((33, 47), "bicubic"), T.GaussianBlur(9)],
    [
        T.RandomRotation(90, "bicubic", expand=True),
        T.RandomCrop(50, 3, True, padding_mode="reflect"),
    ],
    [T.Resize((20, 70), "nearest"), T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomErasing(1)],
    [T.ToDtype("float32"), T.Standardize(per_channel=True), T.CenterCrop(40), T.ChannelsFirst()],
]


def write_images(folder):
    generator = np.random.default_rng(0)
    sizes = [(1, 1), (5, 300), (300, 5), (97, 131), (333, 500), (640, 427), (20, 4500)]
    for number, (height, width) in enumerate(sizes):
        coarse = generator.integers(0, 256, (height // 4 + 1, width // 4 + 1, 3), dtype=np.uint8)
        image = Image.fromarray(coarse).resize((width, height))
        image.convert("L").save(folder / f"{number}-grey.jpg")
        for sampling in range(3):
            image.save(folder / f"{number}-{sampling}.jpg", subsampling=sampling, quality=90)


# Not initcheck: under it, a plain memset of any allocation that has been exported fails.
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(start_daemon, tmp_path, tool):
    cupy = pytest.importorskip("cupy")
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    daemon = start_daemon(prefix=["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"])

    write_images(tmp_path)
    images = gpufeed.open(tmp_path, device="cuda")
    images.load()
    assert daemon.dataset(tmp_path)["indexed_on_gpu"] > 0
    for batch in images.loader(1, shuffle=False, prefetch=6):
        expected = Image.open(images.names[batch.indices[0]]).convert("RGB")
        assert (batch["image"].numpy()[0] == np.asarray(expected)).all()
    for chain in CHAINS:
        assert len(list(images.loader(7, transforms={"image": chain}, prefetch=3))) == 4

    widths = (1, 2, 4, 8, 16, 785, 50_000)
    rows = {str(width): cupy.random.randint(0, 256, (33, width), cupy.uint8) for width in widths}
    for batch in gpufeed.publish("rows", rows).loader(10, prefetch=3):
        for name, values in rows.items():
            assert (batch[name].numpy() == values.get()[batch.indices]).all()

    shape = (5, 30, 41, 52, 1)
    volumes = {str(size): np.ones(shape, f"uint{8 * size}") for size in (1, 2, 4, 8)}
    patches = {tuple(volumes): [T.RandomForegroundCrop(35, pad_if_needed=True), T.RandomFlip()]}
    for batch in gpufeed.publish("volumes", volumes).loader(3, transforms=patches, prefetch=3):
        assert all((batch[name].numpy() == batch["1"].numpy()).all() for name in volumes)

    labelled = {"image": np.ones((20, 19, 23, 3), np.float16), "label": np.arange(20)}
    for mix in (T.MixUp(num_classes=20), T.CutMix(num_classes=20)):
        for batch in gpufeed.publish("labelled", labelled).loader(11, mix=mix, prefetch=3):
            assert (batch["image"].numpy() == 1).all()

    daemon.command("stop")
    assert daemon.process.wait() == 0, daemon.log()
    assert " 0 errors" in daemon.log() or "(0 errors, 0 warnings)" in daemon.log()

import gzip
import hashlib
import pickle
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from distill.data.images import folder as image_folder
from distill.data.images import pixels as images
from distill.data.images import sets as image_sets
from distill.data.images.files import read_image
from distill.data.views import crop as shift
from distill.data.views import crop_flip
from distill.errors import UserError
from distill.predict.images import image_pieces

GREY = images.image_form((1, 4, 4), [0.5], [0.25])
COLOUR = images.image_form((3, 4, 4), [0.5] * 3, [0.25] * 3)


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def everything(inputs):
    return inputs.take(torch.arange(len(inputs)))


def fill(folder, count=5, seed=0):
    for label, name in enumerate(["cat", "dog"]):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(pixels(8, 8, 3, seed=(seed, label, number))).save(folder / name / f"{number}.png")
    return folder


@given(st.integers(2, 20), st.integers(2, 20), st.lists(st.floats(0, 1), min_size=8, max_size=8))
def test_a_view_is_a_crop_of_the_padded_image_or_its_mirror(height, width, numbers):
    batch, noise = torch.from_numpy(pixels(2, 3, height, width)).float(), torch.tensor(numbers).view(2, 4)
    margin = max(1, min(height, width) // 8)
    for image, shares, flipped, shifted in zip(
        batch, noise, crop_flip(batch, noise, {"kind": "image"}), shift(batch, noise, {"kind": "image"}), strict=True
    ):
        top, left = (min(2 * margin, int(share * (2 * margin + 1))) for share in shares[:2])
        crop = F.pad(image, (margin,) * 4)[:, top : top + height, left : left + width]
        assert torch.equal(shifted, crop) and torch.equal(flipped, crop.flip(-1) if shares[2] < 0.5 else crop)


def test_a_folder_gets_a_stratified_split_that_names_and_strays_do_not_change(tmp_path):
    clean = image_folder.load(fill(tmp_path))
    assert clean.classes == ["cat", "dog"] and clean.labels[clean.test_rows].tolist() == [0, 1]
    assert clean.inputs.form["shape"] == [3, 8, 8] and clean.augment is None
    for stray in "notes.txt", "cat/._0.png", "cat/Thumbs.db", ".ipynb_checkpoints/a.png", "dog/labels.csv":
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("not an image")
    (tmp_path / "cat/4.png").rename(tmp_path / "cat/4b.PNG")
    messy = image_folder.load(tmp_path)
    assert messy.digest == clean.digest and "not images of a class: 2" in messy.notes[0]
    Image.fromarray(pixels(8, 8, 3, seed=9)).save(tmp_path / "cat/0.png")
    assert image_folder.load(tmp_path).digest != clean.digest


def test_copies_of_a_test_image_are_never_trained_on(tmp_path):
    train, test = fill(tmp_path / "train"), fill(tmp_path / "test", 2, seed=1)
    clean = image_folder.load(train, test)
    shutil.copy(test / "cat/0.png", train / "cat/copy.png")
    assert image_folder.load(train, test).digest == clean.digest and clean.test_rows.tolist() == [10, 11, 12, 13]
    for number in range(5):
        shutil.copy(train / f"dog/{number}.png", train / f"dog/{number}_again.png")
    data = image_folder.load(train)
    first, second = everything(data.inputs)[data.test_rows[data.labels[data.test_rows] == 1]]
    assert torch.equal(first, second)


def test_faults_in_a_folder_are_named(tmp_path):
    train, test = fill(tmp_path / "train"), fill(tmp_path / "test", 1, seed=1)
    (test / "dog").rename(test / "wolf")
    for arguments, message in [
        ((), "dataset.train"),
        ((tmp_path,), "splits"),
        ((train / "cat",), "no images in sub-folders"),
        ((train, train), "also in"),
        ((train, test), "wolf"),
        ((train, None, 0), "size"),
    ]:
        with pytest.raises(UserError, match=message):
            image_folder.load(*arguments)
    (train / "dog/3.png").write_bytes((train / "dog/3.png").read_bytes()[:100])
    with pytest.raises(UserError, match=r"3\.png"):
        image_folder.load(train)


def test_an_image_is_read_as_a_viewer_shows_it(tmp_path):
    def read(image, **options):
        image.save(tmp_path / "image.png", **options)
        return read_image(tmp_path / "image.png", (3, 4, 4)).permute(1, 2, 0).numpy()

    grey, colour, turned = pixels(4, 4), pixels(4, 4, 3), Image.Exif()
    turned[0x0112] = 6
    assert (read(Image.fromarray(grey)) == grey[..., None]).all()
    assert (read(Image.fromarray(grey.astype(np.uint16) * 257)) == grey[..., None]).all()
    assert (read(Image.fromarray(colour).convert("RGBA")) == colour).all()
    assert (read(Image.new("RGBA", (9, 5), (0, 0, 0, 0))) == 255).all()
    assert (read(Image.fromarray(np.rot90(colour)), exif=turned) == colour).all()


def test_a_streamed_folder_gives_the_same_batches_and_leaves_the_random_state(tmp_path, monkeypatch):
    resident = image_folder.load(fill(tmp_path))
    monkeypatch.setattr(images, "MOST_RESIDENT_BYTES", 100)
    streamed = image_folder.load(tmp_path)
    assert isinstance(streamed.inputs, images.StreamedImages) and torch.equal(streamed.test_rows, resident.test_rows)
    plan, state = [torch.tensor([7, 0, 3]), torch.tensor([9])], torch.get_rng_state()
    for batch, rows in zip(streamed.inputs.to(torch.device("cpu")).batches(iter(plan)), plan, strict=True):
        assert torch.equal(batch, resident.inputs.take(rows))
    assert torch.equal(torch.get_rng_state(), state)


def test_new_images_take_the_form_of_the_training_images(tmp_path):
    data = image_folder.load(fill(tmp_path), size=6)
    [(inputs, names)] = image_pieces(tmp_path, data.inputs.form)
    assert torch.equal(everything(inputs), everything(data.inputs)) and names[5] == "dog/0.png"
    [(inputs, names)] = image_pieces(tmp_path / "dog/0.png", GREY)
    assert everything(inputs).shape == (1, 1, 4, 4) and names == ["0.png"]


def test_arrays_in_every_usual_layout_and_scale_agree(tmp_path):
    def read(array, form):
        np.save(tmp_path / "x.npy", array)
        return everything(next(image_pieces(tmp_path / "x.npy", form))[0])

    grey, colour = pixels(2, 1, 4, 4), pixels(2, 3, 4, 4)
    for clean, form, variants in [
        (grey, GREY, [grey[:, 0], grey.reshape(2, 16), grey / 255, grey.astype(float)]),
        (colour, COLOUR, [colour, colour.transpose(0, 2, 3, 1)]),
    ]:
        for variant in variants:
            torch.testing.assert_close(read(variant, form), (torch.from_numpy(clean) / 255 - 0.5) / 0.25)
    for wrong, message in (grey / 64 - 2, "raw pixels"), (colour, "shape"), (np.array([{}]), "numbers"):
        with pytest.raises(UserError, match=message):
            read(wrong, GREY)


def test_mnist_is_read_from_its_packed_files(tmp_path):
    raw = tmp_path / "mnist/MNIST/raw"
    raw.mkdir(parents=True)
    for part in "train", "t10k":
        for name, array in ("images-idx3", pixels(3, 28, 28)), ("labels-idx1", np.uint8([7, 0, 9])):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (raw / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    data = image_sets.mnist(tmp_path)
    assert data.labels.tolist() == [7, 0, 9] * 2 and data.test_rows.tolist() == [3, 4, 5] and data.subset
    assert (data.inputs.pixels[:3, 0].numpy() == pixels(3, 28, 28)).all()
    (raw / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(header))
    with pytest.raises(UserError, match=r"t10k-labels.*damaged"):
        image_sets.mnist(tmp_path)


def test_cifar_pickles_are_opened_only_with_the_published_checksums(tmp_path, monkeypatch):
    from torchvision.datasets import CIFAR100

    folder = tmp_path / "cifar100/cifar-100-python"
    folder.mkdir(parents=True)
    content = pickle.dumps({"data": pixels(2, 3072), "fine_labels": [1, 0], "fine_label_names": ["apple", "bear"]})
    for name in "train", "test", "meta":
        (folder / name).write_bytes(content)
    with pytest.raises(UserError, match="altered"):
        image_sets.cifar100(tmp_path)
    checksum = hashlib.md5(content).hexdigest()
    monkeypatch.setattr(CIFAR100, "train_list", [["train", checksum]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", checksum]])
    monkeypatch.setitem(CIFAR100.meta, "md5", checksum)
    data = image_sets.cifar100(tmp_path)
    assert data.classes == ["apple", "bear"] and (data.inputs.pixels[:2].flatten(1).numpy() == pixels(2, 3072)).all()


@pytest.mark.parametrize(("name", "subset", "accuracy"), [("mnist", False, 0.820), ("cifar10", True, 0.270)])
def test_the_nearest_class_mean_gets_its_known_accuracy(shared, name, subset, accuracy):
    data = getattr(image_sets, name)(shared / "data")
    first_test, values = int(data.test_rows[0]), data.inputs.pixels.flatten(1)
    means = torch.stack([values[:first_test][data.labels[:first_test] == c].float().mean(0) for c in range(10)])
    right = torch.cdist(values[first_test:].float(), means).argmin(1) == data.labels[first_test:]
    assert right.float().mean().item() == pytest.approx(accuracy, abs=1e-3) and data.subset == subset
    batch = data.inputs.take(torch.arange(2000))
    assert abs(batch.mean()) < 0.05 and abs(batch.std() - 1) < 0.05

"""The public data sets: where their publishers keep them, and where they are on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from distill.data.download import fetch, file_name, unpack
from distill.errors import UserError
from distill.files import cache_dir


@dataclass(frozen=True)
class Entry:
    kind: str  # "text" or "image"
    folder: str  # under data_dir
    rows: tuple[int, int]  # the publisher's, for training and test
    downloads: dict[str, str]  # address -> checksum
    inner: str  # the subfolder that an archive holds, or that loose files go in
    files: tuple[str, ...] = ("train.csv", "test.csv")  # in `inner`; for texts, training then test
    classes: tuple[str, ...] = ()  # where the download has no classes.txt


AG_NEWS = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/"
POLYAI = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data/"
FAST_AI = "https://s3.amazonaws.com/fast-ai-nlp/"
STANFORD = "http://ai.stanford.edu/~amaas/data/sentiment/"
MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"
TORONTO = "https://www.cs.toronto.edu/~kriz/"
MNIST_FILES = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}

CATALOG = {
    "imdb": Entry(
        "text",
        "imdb",
        (25_000, 25_000),
        {STANFORD + "aclImdb_v1.tar.gz": "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"},
        "aclImdb",
        files=("train", "test"),
        classes=("negative", "positive"),
    ),
    "yelp": Entry(
        "text",
        "yelp_review_full",
        (650_000, 50_000),
        {FAST_AI + "yelp_review_full_csv.tgz": "56006b0a17a370f1e366504b1f2c3e3754e4a3dda17d3e718a885c552869a559"},
        "yelp_review_full_csv",
    ),
    "ag_news": Entry(
        "text",
        "ag_news",
        (120_000, 7_600),
        {
            AG_NEWS + "train.csv": "76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e",
            AG_NEWS + "test.csv": "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699",
        },
        "ag_news_csv",
        classes=("World", "Sports", "Business", "Sci/Tech"),
    ),
    "yahoo": Entry(
        "text",
        "yahoo_answers",
        (1_400_000, 60_000),
        {FAST_AI + "yahoo_answers_csv.tgz": "2d4277855faf8b35259009425fa8f7fe1888b5644b47165508942d000f4c96ae"},
        "yahoo_answers_csv",
    ),
    "dbpedia": Entry(
        "text",
        "dbpedia_14",
        (560_000, 70_000),
        {FAST_AI + "dbpedia_csv.tgz": "42db5221ddedddb673a4cabcc5f3a7d869714c878bcfe4ba94b29d14aa38e417"},
        "dbpedia_csv",
    ),
    "sst2": Entry(
        "text",
        "sst2",
        (67_349, 872),
        {"https://dl.fbaipublicfiles.com/glue/data/SST-2.zip": "md5:9f81648d4199384278b86e315dac217c"},
        "SST-2",
        files=("train.tsv", "dev.tsv"),  # GLUE keeps the test set's labels secret
        classes=("negative", "positive"),
    ),
    "banking77": Entry(
        "text",
        "banking77",
        (10_003, 3_080),
        {
            POLYAI + "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
            POLYAI + "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
        },
        "banking_data",
    ),
    "mnist": Entry(
        "image",
        "mnist",
        (60_000, 10_000),
        {MNIST + name: checksum for name, checksum in MNIST_FILES.items()},
        "MNIST/raw",
        files=tuple(MNIST_FILES),
    ),
    "cifar10": Entry(
        "image",
        "cifar10",
        (50_000, 10_000),
        {TORONTO + "cifar-10-python.tar.gz": "md5:c58f30108f718f92721af3b95e74349a"},
        "cifar-10-batches-py",
        files=(*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta"),
    ),
    "cifar100": Entry(
        "image",
        "cifar100",
        (50_000, 10_000),
        {TORONTO + "cifar-100-python.tar.gz": "md5:eb9058c3a382ffc7106e4002c42a8d85"},
        "cifar-100-python",
        files=("train", "test", "meta"),
    ),
}


def entry_for(name: str) -> Entry:
    if name not in CATALOG:
        raise UserError(f"There is no data set {name!r} to download. Choose from {', '.join(CATALOG)}.")
    return CATALOG[name]


def files_in(folder: Path, entry: Entry, loose: bool = True) -> list[Path]:
    """The set's files in the first layout that `folder` has in full, or none."""
    layouts = [[folder / entry.inner / name for name in entry.files]]
    if entry.kind == "text" and loose:
        names = [("train.csv.gz", "test.csv.gz"), ("train.csv", "test.csv"), entry.files]
        layouts = [[folder / name for name in layout] for layout in names] + layouts
    return next((layout for layout in layouts if all(path.exists() for path in layout)), [])


def download_folder(entry: Entry, data_dir: Path) -> Path:
    """The set's folder under `data_dir`, or in the cache if that cannot be written."""
    folder = data_dir.absolute() / entry.folder
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    return folder if os.access(nearest, os.W_OK) else cache_dir() / "data" / entry.folder


def find(name: str, data_dir: Path) -> Path | None:
    """The set's folder, if it is on this machine. An archive may also be unpacked in `data_dir` itself."""
    entry = entry_for(name)
    folders = [data_dir / entry.folder, data_dir, download_folder(entry, data_dir)]
    return next((folder for folder in folders if files_in(folder, entry, loose=folder != data_dir)), None)


def locate(name: str, data_dir: Path) -> Path:
    """The set's folder (for images, torchvision's `root`), after downloading it if need be."""
    if found := find(name, data_dir):
        return found
    entry = entry_for(name)
    folder = download_folder(entry, data_dir)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not files_in(folder, entry):  # Another job may have fetched it while this one waited.
            for url, checksum in entry.downloads.items():
                if file_name(url) in entry.files:
                    fetch(url, checksum, folder / entry.inner)
                else:
                    by_hand = data_dir / entry.folder
                    archive = fetch(url, checksum, by_hand if (by_hand / file_name(url)).exists() else folder)
                    unpack(archive, folder / entry.inner, skip="unsup")  # IMDB has 50,000 files there that go unused.
    if not files_in(folder, entry):
        raise UserError(f"{folder / entry.inner} should hold {', '.join(entry.files)}, but does not.")
    return folder

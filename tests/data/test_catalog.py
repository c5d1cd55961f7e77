import hashlib
import io
import os
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from distill.data import catalog
from distill.data.download import unpack
from distill.data.text.sets import load
from distill.errors import UserError

ZHANG = '"2","Why?","","Line\\nbreak, \\""so\\"""\n"1","How?","Like","this"\n'
YAHOO = {f"yahoo_answers_csv/{name}": ZHANG for name in ("train.csv", "test.csv")}
YAHOO["yahoo_answers_csv/classes.txt"] = "Health\nSports\n"


def packed(files, name="a.tgz"):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                if text.startswith("->"):
                    member.type, member.linkname, text = tarfile.SYMTYPE, text[2:], ""
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A loopback server. `publish` points a catalog entry at it."""

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            body = server.bodies.get(self.path[1:])
            if body is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + server.withheld))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    def publish(name, bodies):
        server.bodies = bodies
        address = f"http://127.0.0.1:{server.server_port}/"
        downloads = {address + file: hashlib.sha256(body).hexdigest() for file, body in bodies.items()}
        monkeypatch.setitem(catalog.CATALOG, name, replace(catalog.CATALOG[name], downloads=downloads))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DISTILL_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.requests, server.withheld, server.publish = [], 0, publish
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_jobs_that_start_together_download_once(host, tmp_path):
    host.publish("yahoo", {"a.tgz": packed(YAHOO)})
    with ThreadPoolExecutor(3) as jobs:
        data, *others = jobs.map(load, ["yahoo"] * 3, [tmp_path] * 3)
    assert host.requests == ["/a.tgz"]
    assert {other.digest for other in others} == {data.digest}
    assert (data.classes, data.labels.tolist(), data.subset) == (["Health", "Sports"], [1, 0, 1, 0], True)
    assert data.texts()[:2] == ['Why?  Line\nbreak, "so"', "How? Like this"]


def test_imdb_layout(host, tmp_path):
    files = {
        f"aclImdb/{part}/{kind}/0_1.txt": f"{part} {kind}" for part in ("train", "test") for kind in ("pos", "neg")
    }
    host.publish("imdb", {"a.tar.gz": packed({**files, "aclImdb/train/unsup/0_0.txt": "unused"})})
    data = load("imdb", tmp_path)
    assert data.texts() == ["train neg", "train pos", "test neg", "test pos"]
    assert [data.classes[label] for label in data.labels] == ["negative", "positive"] * 2
    assert not list(tmp_path.rglob("unsup"))


def test_sst2_layout(host, tmp_path):
    files = {"SST-2/train.tsv": 'sentence\tlabel\n"so , so \t0\nfun \t1\n', "SST-2/dev.tsv": "sentence\tlabel\nok\t1\n"}
    host.publish("sst2", {"a.zip": packed(files, "a.zip")})
    data = load("sst2", tmp_path)
    assert (data.texts(), data.labels.tolist()) == (['"so , so', "fun", "ok"], [0, 1, 1])


def test_get_and_list_with_loose_files(host, tmp_path, cli):
    host.publish("ag_news", dict.fromkeys(["train.csv", "test.csv"], b'"4","Chips","Some\\new ones"\n'))
    assert "not downloaded" in cli("data", "list", "ag_news", "--data-dir", tmp_path).stdout
    assert cli("data", "get", "--data-dir", tmp_path, "ag_news").stdout == f"ag_news: {tmp_path / 'ag_news'}\n"
    assert "not downloaded" not in cli("data", "list", "ag_news", "--data-dir", tmp_path).stdout
    data = load("ag_news", tmp_path)
    assert (data.texts()[0], data.classes[data.labels[0]]) == ("Chips Some new ones", "Sci/Tech")


@pytest.mark.parametrize(
    ("body", "withheld", "reason"),
    [(None, 0, "404"), (b"<html>Sign in</html>", 0, "wrong checksum"), (packed(YAHOO)[:50], 99, "broke off")],
    ids=["404", "page", "cut off"],
)
def test_a_failed_download_keeps_nothing_and_a_copy_by_hand_works(host, tmp_path, body, withheld, reason):
    archive, by_hand = packed(YAHOO), tmp_path / "yahoo_answers/a.tgz"
    host.publish("yahoo", {"a.tgz": archive})
    host.bodies, host.withheld = {"a.tgz": body}, withheld
    with pytest.raises(UserError, match=f"{reason}.*put it at {by_hand}"):
        catalog.locate("yahoo", tmp_path)
    assert {path.name for path in by_hand.parent.iterdir()} <= {".lock"}
    by_hand.write_bytes(archive)
    assert load("yahoo", tmp_path).classes == ["Health", "Sports"]
    assert len(host.requests) == 1


def test_a_read_only_data_folder_downloads_into_the_cache(host, tmp_path, monkeypatch):
    host.publish("yahoo", {"a.tgz": packed(YAHOO)})
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / "data")  # chmod does not bind root
    assert catalog.locate("yahoo", tmp_path / "data") == tmp_path / "cache/data/yahoo_answers"
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize("name", ["a.tgz", "a.zip"])
@pytest.mark.parametrize("member", ["set/../../outside", "{}/outside"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name, member):
    (tmp_path / name).write_bytes(packed({"set/fine": "x", member.format(tmp_path): "x"}, name))
    with pytest.raises(UserError, match="outside its folder"):
        unpack(tmp_path / name, tmp_path / "data/set")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [name]


def test_links_are_not_unpacked(tmp_path):
    (tmp_path / "a.tgz").write_bytes(packed({"set/link": f"->{tmp_path}", "set/link/file": "x"}))
    unpack(tmp_path / "a.tgz", tmp_path / "set")
    assert (tmp_path / "set/link/file").read_text() == "x"
    assert not (tmp_path / "file").exists()


def test_the_real_ag_news_layout(shared, tmp_path):
    (tmp_path / "ag_news").symlink_to(shared / "data/ag_news/zhang_layout")
    data = load("ag_news", tmp_path)
    assert data.labels[data.test_rows].bincount().tolist() == [125] * 4
    assert (len(data.labels), data.classes[data.labels[0]]) == (2500, "Sci/Tech")
    assert "this week is expected" in data.texts()[0]


def test_a_whole_set_is_no_subset(shared):
    data = load("sst2", shared / "data")
    assert (len(data.labels), len(data.test_rows), data.subset) == (67_349 + 872, 872, False)

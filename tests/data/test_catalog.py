import hashlib
import io
import os
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from distill.data import catalog, download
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
            if server.busy:
                server.busy -= 1
                return self.send_error(503)
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if server.resumes else 0
            self.send_response(206 if server.resumes else 200)
            self.send_header("Content-Length", str(len(body) - start))
            self.end_headers()
            server.sent += self.wfile.write(body[start:][: server.cuts.pop() if server.cuts else None])

        def log_message(self, *arguments):
            pass

    def publish(name, bodies):
        server.bodies = bodies
        address = f"http://127.0.0.1:{server.server_port}/"
        downloads = {address + file: hashlib.sha256(body).hexdigest() for file, body in bodies.items()}
        monkeypatch.setitem(catalog.CATALOG, name, replace(catalog.CATALOG[name], downloads=downloads))

    monkeypatch.setattr(download, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DISTILL_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.requests, server.publish = [], publish
        server.cuts, server.busy, server.resumes, server.sent = [], 0, True, 0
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


def test_banking77_layout(host, tmp_path):
    rows = b'text,category\r\n"Where is it, please?",card_arrival\r\nToo young?,age_limit\r\n'
    host.publish("banking77", {"train.csv": rows, "test.csv": b"text,category\nNot here yet,card_arrival\n"})
    data = load("banking77", tmp_path)
    assert [data.classes[label] for label in data.labels] == ["card_arrival", "age_limit", "card_arrival"]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_download_is_retried_and_resumed_also_by_a_later_command(host, tmp_path, resumes):
    body, cut = os.urandom(5 * 2**16), 2**16
    host.publish("ag_news", {"train.csv": body, "test.csv": b"x"})
    host.resumes, host.busy, host.cuts = resumes, 1, [cut] * 3
    with pytest.raises(UserError, match="broke off"):
        catalog.locate("ag_news", tmp_path)
    folder = catalog.locate("ag_news", tmp_path) / "ag_news_csv"
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"train.csv": body, "test.csv": b"x"}
    assert host.sent == len(body) + 1 + (0 if resumes else 3 * cut)


@pytest.mark.parametrize(("body", "reason"), [(None, "404"), (b"<html>Sign in</html>", "wrong checksum")])
def test_a_failed_download_keeps_nothing_and_a_copy_by_hand_works(host, tmp_path, body, reason):
    archive, by_hand = packed(YAHOO), tmp_path / "yahoo_answers/a.tgz"
    host.publish("yahoo", {"a.tgz": archive})
    host.bodies = {"a.tgz": body}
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
    with suppress(UserError):
        unpack(tmp_path / name, tmp_path / "data/set")
    others = [path for path in tmp_path.rglob("*") if path.is_file() and not path.is_relative_to(tmp_path / "data/set")]
    assert others == [tmp_path / name]


def test_a_link_out_of_the_archive_is_refused(tmp_path):
    (tmp_path / "a.tgz").write_bytes(packed({"set/link": f"->{tmp_path}", "set/link/file": "x"}))
    with pytest.raises(UserError, match="not unpacked"):
        unpack(tmp_path / "a.tgz", tmp_path / "set")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tgz"]


def test_the_real_ag_news_layout(shared, tmp_path):
    (tmp_path / "ag_news").symlink_to(shared / "data/ag_news/zhang_layout")
    data = load("ag_news", tmp_path)
    assert data.labels[data.test_rows].bincount().tolist() == [125] * 4
    assert (len(data.labels), data.classes[data.labels[0]]) == (2500, "Sci/Tech")
    assert "this week is expected" in data.texts()[0]


def test_a_whole_set_is_no_subset(shared):
    data = load("sst2", shared / "data")
    assert (len(data.labels), len(data.test_rows), data.subset) == (67_349 + 872, 872, False)

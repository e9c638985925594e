"""Downloads, from a server on this computer."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import platformdirs
import pytest

from ranvier.data import DataError
from ranvier.data.download import Source, fetch

CONTENTS = b"some digits"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "digits.gz").write_bytes(CONTENTS)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def source(server):
    checksum = hashlib.md5(CONTENTS).hexdigest()
    return Source("digits", f"http://127.0.0.1:{server.server_port}/", {"digits.gz": checksum})


@pytest.fixture(autouse=True)
def cached(tmp_path, monkeypatch):
    monkeypatch.delenv("RANVIER_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache" / "data" / "digits" / "digits.gz"


def test_a_file_is_downloaded_once(source, cached, tmp_path):
    assert fetch(source) == [cached]
    (tmp_path / "digits.gz").unlink()
    assert fetch(source) == fetch(source, tmp_path / "root", download=False) == [cached]
    assert cached.read_bytes() == CONTENTS


def test_a_download_goes_to_the_folder_given(source, cached, tmp_path):
    assert fetch(source, tmp_path / "root") == [tmp_path / "root" / "digits.gz"]
    assert not cached.exists()


def test_a_damaged_file_in_the_cache_is_downloaded_again(source, cached):
    fetch(source)
    cached.write_bytes(b"some")
    with pytest.raises(DataError, match="download=True"):
        fetch(source, download=False)
    assert fetch(source)[0].read_bytes() == CONTENTS


def test_a_download_with_the_wrong_checksum_is_not_kept(source, cached):
    with pytest.raises(DataError, match="wrong checksum"):
        fetch(replace(source, checksums={"digits.gz": "0" * 32}))
    assert not list(cached.parent.iterdir())


def test_a_failed_download_says_which_file_to_put_where_and_that_works(source, cached, tmp_path):
    (tmp_path / "digits.gz").unlink()
    with pytest.raises(DataError) as failure:
        fetch(source)
    assert f"{source.address}digits.gz" in str(failure.value) and str(cached) in str(failure.value)
    cached.write_bytes(CONTENTS)
    assert fetch(source) == [cached]


def test_nothing_is_downloaded_unless_allowed(source, tmp_path):
    with pytest.raises(DataError, match="download=True"):
        fetch(source, tmp_path / "root", download=False)
    assert not (tmp_path / "root").exists()


def test_nothing_is_downloaded_while_the_user_names_a_data_folder(source, cached, tmp_path, monkeypatch):
    monkeypatch.setenv("RANVIER_DATA", str(tmp_path / "mine"))
    with pytest.raises(DataError) as failure:
        fetch(source)
    assert str(tmp_path / "mine" / "digits" / "digits.gz") in str(failure.value)
    assert not cached.exists()

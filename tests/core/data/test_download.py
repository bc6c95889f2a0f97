import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image
from support.factories import make_scene

import jointbench as jb
from jointbench.data.download import download_suite
from jointbench.data.suites import Checksum
from jointbench.plugins import registry


def encode_png(image):
    Image.fromarray(image).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def make_archive(*extra_names):
    """In the layout of Depth_Enh.zip, with both of its spellings."""
    depth, guide = make_scene()
    with zipfile.ZipFile(encoded := io.BytesIO(), "w") as file:
        for stem in ("01_Middlebury_Dataset/Middlebury_01", *(f"03_RGBD_Dataset/RGBD_0{i}" for i in range(1, 7))):
            file.writestr(f"Depth_Enh/{stem}_output_depth.png", encode_png((depth / 10).astype("u1")))
            file.writestr(f"Depth_Enh/{stem}_{'ouput' if 'RGBD' in stem else 'output'}_color.png", encode_png(guide))
        for name in ("__MACOSX/._RGBD_01_output_depth.png", *extra_names):
            file.writestr(name, b"other")
    return encoded.getvalue()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requested_paths.append(self.path)
            self.send_response(self.server.status)
            self.send_header("Content-Length", len(self.server.body) + self.server.missing_bytes)
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as local_server:
        local_server.url = f"http://127.0.0.1:{local_server.server_port}"
        local_server.requested_paths, local_server.status, local_server.body, local_server.missing_bytes = (
            [],
            200,
            make_archive(),
            0,
        )
        threading.Thread(target=local_server.serve_forever, args=(0.01,), daemon=True).start()
        yield local_server
        local_server.shutdown()


def test_data_downloads_a_suite_once(run_command, server):
    assert ["lu", "missing"] in [line.split() for line in run_command("data").out.splitlines()]
    for _ in range(2):
        assert "lu: present, 6" in run_command("data", "lu", "--mirror", server.url).out
    assert server.requested_paths == ["/Depth_Enh.zip"]
    assert not list(Path("data").rglob("Middlebury*"))
    assert list(jb.run("lu", "bicubic", scales=4)["status"]) == ["ok"] * 6


@pytest.mark.parametrize("suite", ["lu", "nyu"])
@pytest.mark.parametrize(
    "fault", [{"status": 404}, {"missing_bytes": 10}, {"body": b"<html>Moved</html>"}, {"body": make_archive()[:-30]}]
)
def test_failed_download_leaves_no_file(run_failing_command, server, suite, fault):
    vars(server).update(fault)
    assert server.url in run_failing_command("data", suite, "--mirror", server.url)
    assert not list(Path("data").iterdir())


def test_download_verifies_plain_digest(server):
    def make_suite(checksum):
        lu = registry.get_suites()["lu"]
        return replace(lu, source=replace(lu.source, urls={f"{server.url}/a.zip": f"sha256:{checksum}"}))

    with pytest.raises(jb.InputError, match="does not match"):
        download_suite(make_suite("0" * 64))
    assert download_suite(make_suite(hashlib.sha256(server.body).hexdigest())).is_dir()


def test_download_extracts_only_into_suite_directory(run_command, server, tmp_path):
    server.body = make_archive("../../../RGBD_01_output_a", "../RGBD_01_output_b", f"{tmp_path}/RGBD_01_output_c")
    assert run_command("data", "lu", "--mirror", server.url).status == 0
    escaped = list(tmp_path.rglob("RGBD_01_output_?"))
    assert len(escaped) == 3
    assert all(path.is_relative_to(tmp_path / "data" / "lu") for path in escaped)


def test_download_preserves_existing_files(run_failing_command, server):
    Path("data/lu").mkdir(parents=True)
    Path("data/lu/notes.txt").write_text("mine")
    assert "move it away" in run_failing_command("data", "lu", "--mirror", server.url)
    assert (server.requested_paths, Path("data/lu/notes.txt").read_text()) == ([], "mine")


def test_download_rejects_nyu_file_of_another_size(run_failing_command, server):
    message = run_failing_command("data", "nyu", "--mirror", server.url)
    assert "expected 2,972,037,809" in message
    assert "public download scripts" in message


def test_download_rejects_sintel_archive_of_another_hash(run_failing_command, server):
    message = run_failing_command("data", "sintel", "--mirror", server.url)
    assert hashlib.md5(server.body).hexdigest() in message
    assert "md5:2d2836c2c6b4fb6c9d2d2d58189eb014, which is from github.com/NVlabs/pacnet" in message
    assert not list(Path("data").iterdir())


def test_data_prints_checksum_and_origin_of_verified_download(run_command, server):
    checksum = Checksum(f"md5:{hashlib.md5(server.body).hexdigest()}", "the test", len(server.body))
    suite = registry.get_suites()["lu"]
    source = replace(suite.source, urls={f"{server.url}/a.zip": checksum})
    registry.get_suites()["lu"] = replace(suite, source=source)
    output = run_command("data", "lu").out
    assert "lu: present, 6" in output
    assert f"{checksum.digest}, from the test" in output

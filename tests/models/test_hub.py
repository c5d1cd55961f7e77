"""Downloads from a mirror of the Hugging Face Hub."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FETCH = """
from distill.teachers.huggingface import fetch
fetch("someone/model", None, skeleton=False)
"""


def test_a_timeout_of_years_still_reaches_the_mirror(tmp_path):
    asked = []

    class Empty(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Empty) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        settings = os.environ | mirror | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", FETCH], env=settings, capture_output=True, text=True)
        server.shutdown()
    assert "/someone/model/resolve/main/config.json" in asked
    assert "someone/model cannot be loaded" in done.stderr

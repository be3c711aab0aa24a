"""The real appliance, which the variable TASUKI names, and the faults that the tests put before it."""

import concurrent.futures
import contextlib
import faulthandler
import http.server
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

CLIENT_FOLDER = Path(__file__).resolve().parents[2] / "clients" / "python"
sys.path.insert(0, str(CLIENT_FOLDER))

import tasuki  # noqa: E402

# This is long enough for a machine that is heavily loaded. A test that passes waits only for what it needs.
DEADLINE = 60
TOKEN = "0123456789abcdef"

# `served` takes clients' pictures, `watcher` sees every pushed frame, and `ticker` makes results all the time.
CONFIG = """
state_dir = "state"

[http]
listen = "127.0.0.1:{port}"
token_file = "token"

[cameras.bars]
source = "test://"
width = 64
height = 48

[cameras.door]
source = "push://"
realtime = false

[models.served]
sim_ms = 1
camera = []
serve = {{}}

[models.watcher]
sim_ms = 1
camera = "door"

[models.ticker]
sim_ms = 1
camera = "bars"
fps = 20
"""

# Otherwise the client's warnings about retries would be printed among the tests' results.
logging.getLogger("tasuki").addHandler(logging.NullHandler())


def program():
    if "TASUKI" not in os.environ:
        raise RuntimeError("set TASUKI to the path of the tasuki program")
    return os.path.abspath(os.environ["TASUKI"])


def picture(width=64, height=48):
    """Returns a grey PPM. Tests tell their pictures apart by size."""
    return f"P6 {width} {height} 255\n".encode() + b"\x80" * (3 * width * height)


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting until {what}")
        time.sleep(0.01)


def in_background(function, *arguments):
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    # An executor's thread would keep the tests from ending if it hung.
    threading.Thread(target=run, daemon=True).start()
    return future


def next_gap(stream):
    return next(message for message in stream if message["type"] == "dropped")


class Appliance:
    def __init__(self, folder):
        self.folder = folder
        # The first start takes any free port, and later starts take the same one.
        self.port = 0
        self.process = None
        (folder / "token").write_text(TOKEN + "\n")

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        (self.folder / "tasuki.toml").write_text(CONFIG.format(port=self.port))
        with open(self.folder / "log", "w") as log:
            command = [program(), "run", "tasuki.toml"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        wait_until(lambda: self._logged_port() or self.process.poll() is not None, "tasuki listens")
        assert self._logged_port(), f"tasuki did not start:\n{self._log()}"
        self.port = self._logged_port()

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(DEADLINE)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def _log(self):
        return (self.folder / "log").read_text(encoding="utf-8", errors="replace")

    def _logged_port(self):
        match = re.search(r"the page is at http://127\.0\.0\.1:(\d+)/", self._log())
        return match and int(match.group(1))


class Link:
    """Relays connections to the appliance, and fails when it is told to."""

    def __init__(self, appliance):
        self.connections = []
        self.loses_next_answer = False
        self._silent = []
        self._port = appliance.port
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def fall_silent(self):
        """Makes the present connections carry nothing more, without closing them. New ones work."""
        self._silent = [near for near, _ in self.connections]

    def close(self):
        _shut_down(self._listener)
        self._listener.close()
        for near, far in self.connections:
            _shut_down(near, far)
            near.close()
            far.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                self.connections.append((near, far))
                threading.Thread(target=self._carry, args=(near, far, False), daemon=True).start()
                threading.Thread(target=self._carry, args=(far, near, True), daemon=True).start()

    def _carry(self, source, target, is_answer):
        with contextlib.suppress(OSError):
            for data in iter(lambda: source.recv(65536), b""):
                if source in self._silent or target in self._silent:
                    return
                if is_answer and self.loses_next_answer:
                    self.loses_next_answer = False
                    break
                target.sendall(data)
        _shut_down(source, target)


def _shut_down(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class ScriptedServer(http.server.HTTPServer):
    """Gives one raw answer on each connection, for what the real appliance cannot be made to say on demand."""

    def __init__(self, answers, reads_bodies):
        super().__init__(("127.0.0.1", 0), _ScriptedHandler)
        self.answers = list(answers)
        self.reads_bodies = reads_bodies
        self.paths = []
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _ScriptedHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.reads_bodies:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        self.wfile.write(self.server.answers.pop(0))

    do_POST = do_GET


def answer(status, body, *headers):
    return "\r\n".join([f"HTTP/1.0 {status} Scripted", *headers, "", body]).encode()


class TestCase(unittest.TestCase):
    def setUp(self):
        # A stream waits for ever by design, so a test that hangs is failed by a signal.
        signal.signal(signal.SIGALRM, self._give_up)
        signal.alarm(2 * DEADLINE)
        self.addCleanup(signal.alarm, 0)

    def _give_up(self, *_):
        faulthandler.dump_traceback()
        self.fail("the test hangs")

    def closing(self, resource):
        self.addCleanup(resource.close)
        return resource

    def folder(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def appliance(self):
        appliance = Appliance(self.folder())
        self.addCleanup(appliance.stop, signal.SIGKILL)
        appliance.start()
        return appliance

    def scripted(self, *answers, reads_bodies=True):
        return self.closing(ScriptedServer(answers, reads_bodies))

    def client(self, server, token=TOKEN, retry_timeout=DEADLINE, **options):
        return self.closing(tasuki.Client(server.address, token, retry_timeout=retry_timeout, **options))

    def refusal(self, function, *arguments, **options):
        with self.assertRaises(tasuki.Error) as caught:
            function(*arguments, **options)
        return caught.exception

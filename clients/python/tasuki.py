"""A client for tasuki, the inference appliance. It needs Python 3.6 or later, and only the standard library.

This prints the cameras' events:

    client = tasuki.Client("127.0.0.1:8420")
    for message in client.stream(type="event"):
        print(message)
"""

import contextlib
import json
import logging
import math
import os
import re
import selectors
import socket
import threading
from http.client import HTTPConnection, HTTPException, HTTPResponse
from time import monotonic
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple, TypeVar, Union
from urllib.parse import quote, urlencode

__all__ = ["Client", "Error", "Message", "NoAnswer", "Stream", "Unreachable"]

Message = Dict[str, Any]
_Names = Union[str, Sequence[str], None]
_T = TypeVar("_T")

_DEFAULT_PORT = 8420
_ADDRESS = re.compile(r"(?:http://)?(?:([\w.-]{1,253})|\[([\w:.%]+)\])(?::(\d{1,5}))?/?", re.ASCII)
_CONNECT_TIMEOUT = 5.0
# The appliance closes a connection that has been idle for 10 s. Giving it up well before then keeps a request from
# crossing with the closing, after which nobody could tell whether a frame had been taken.
_MAX_IDLE = 5.0
# A stream with nothing to say sends a comment every 15 s, so after this long the link is dead.
_MAX_SILENCE = 35.0
_FIRST_BACKOFF = 0.05
_MAX_BACKOFF = 1.0
_LINK_ERRORS = (OSError, HTTPException)

_log = logging.getLogger("tasuki")


class Error(Exception):
    """A call has failed. If the appliance refused it, `status` is the HTTP status and `message` is its own text."""

    def __init__(self, message: str, status: Optional[int] = None, retry_after: Optional[float] = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message if self.status is None else f"{self.message} (HTTP {self.status})"


class Unreachable(Error):
    """The request could not be sent, so it has had no effect."""


class NoAnswer(Error):
    """The request was sent, but no answer came. A pushed frame may or may not have been taken."""


class _IdleConnection(NamedTuple):
    connection: HTTPConnection
    since: float
    process: int

    def is_usable(self) -> bool:
        # After a fork, two processes on one connection would read each other's answers.
        if self.process != os.getpid() or monotonic() - self.since > _MAX_IDLE:
            return False
        # An idle connection becomes readable only when the other end closes it.
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection.sock, selectors.EVENT_READ)
            return not selector.select(0)


class Client:
    """Talks to one appliance, and may be shared between threads.

    `address` is `HOST:PORT` or `http://HOST:PORT`, and `token` is the content of the appliance's `token_file`.
    An answer may take `timeout` seconds. The default outlasts the 60 s for which a request may wait for its turn.
    While the appliance is away, busy or stopping, a call is tried again for `retry_timeout` seconds.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8420",
        token: Optional[str] = None,
        *,
        timeout: float = 70.0,
        retry_timeout: float = 30.0,
    ) -> None:
        if not 0 < timeout < math.inf or not retry_timeout >= 0:
            raise ValueError("timeout must be finite and above 0, and retry_timeout must be 0 or more")
        self._host, self._port = _parse_address(address)
        self._address = f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
        self._headers = {} if token is None else {"Authorization": _authorization(token)}
        self._timeout = timeout
        self._retry_timeout = retry_timeout
        # This needs no lock, since a list's `append` and `pop` are atomic.
        self._idle: List[_IdleConnection] = []

    def __repr__(self) -> str:
        return f"Client({self._address!r})"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def status(self) -> Message:
        """Returns the telemetry message, which has the cameras, the models and their rates."""
        return _retry(lambda: self._ask("GET", "/api/status"), self._retry_timeout)

    def infer(self, model: str, picture_bytes: bytes) -> Message:
        """Runs a served model on the content of a picture file, and returns the result."""
        path = f"/api/models/{quote(model, safe='')}/infer"
        body = _as_bytes(picture_bytes)
        return _retry(lambda: self._ask("POST", path, body), self._retry_timeout)

    def push(self, camera: str, picture_bytes: bytes, time: Optional[float] = None) -> Message:
        """Gives a `push://` camera the content of a picture file, and returns its `camera`, `width` and `height`.

        `time` is when the picture was taken, in seconds since 1970. By default it is when the picture arrives.
        A frame that may have been taken is never sent again, since it could count twice. `NoAnswer` is raised instead.
        """
        path = f"/api/cameras/{quote(camera, safe='')}/frame"
        if time is not None:
            path += f"?time={time:.6f}"
        body = _as_bytes(picture_bytes)
        return _retry(lambda: self._ask("POST", path, body), self._retry_timeout, is_repeatable=False)

    def stream(self, model: _Names = None, type: _Names = None) -> "Stream":
        """Returns an iterator of the cameras' results and events, which has all that are made from now on.

        `model` and `type` ("result" or "event") narrow it. Each takes a name or a list of names.
        """
        query = {}
        for key, names in [("model", model), ("type", type)]:
            if names is not None:
                query[key] = names if isinstance(names, str) else ",".join(names)
        return Stream(self, "/api/stream?" + urlencode(query))

    def close(self) -> None:
        """Closes the connections that are kept for later calls. Streams stay open, and the client can still be used."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    def _ask(self, method: str, path: str, body: Optional[bytes] = None) -> Message:
        connection = self._take_idle_connection() or self._connect(self._timeout)
        response = self._send(connection, method, path, body)
        content = self._read(connection, response)
        if not response.will_close:
            self._idle.append(_IdleConnection(connection, monotonic(), os.getpid()))
        return self._parse(content)

    def _take_idle_connection(self) -> Optional[HTTPConnection]:
        while True:
            try:
                idle = self._idle.pop()
            except IndexError:
                return None
            if idle.is_usable():
                return idle.connection
            idle.connection.close()

    def _connect(self, timeout: float) -> HTTPConnection:
        # Unlike urllib, http.client follows no redirection and no proxy variable, so the token goes nowhere else.
        connection = HTTPConnection(self._host, self._port, timeout=min(timeout, _CONNECT_TIMEOUT))
        try:
            connection.connect()
        except OSError as cause:
            connection.close()
            raise Unreachable(f"cannot reach tasuki at {self._address}: {cause}") from None
        connection.sock.settimeout(timeout)
        return connection

    def _send(self, connection: HTTPConnection, method: str, path: str, body: Optional[bytes] = None) -> HTTPResponse:
        """Returns an answer with the status 200 and its body unread, or closes the connection and raises."""
        try:
            connection.request(method, path, body, self._headers)
        except OSError as cause:
            refusal = self._early_refusal(connection) if isinstance(cause, ConnectionError) else None
            connection.close()
            # The appliance acts only on a whole request, and the end of this one has not been sent.
            raise refusal or Unreachable(f"cannot send to tasuki at {self._address}: {cause}") from None
        with self._awaiting_answer(connection):
            response = connection.getresponse()
        if response.status == 200:
            return response
        content = self._read(connection, response)
        connection.close()
        raise _refusal(response, content)

    def _early_refusal(self, connection: HTTPConnection) -> Optional[Error]:
        """Returns the answer of an appliance that has refused a long upload and hung up before its end."""
        try:
            with connection.getresponse() as response:
                return _refusal(response, response.read())
        except _LINK_ERRORS:
            return None

    def _read(self, connection: HTTPConnection, response: HTTPResponse) -> bytes:
        with self._awaiting_answer(connection), response:
            return response.read()

    @contextlib.contextmanager
    def _awaiting_answer(self, connection: HTTPConnection) -> Iterator[None]:
        try:
            yield
        except _LINK_ERRORS as cause:
            connection.close()
            raise NoAnswer(f"tasuki at {self._address} has not answered a request that was sent: {cause}") from None

    def _parse(self, content: bytes) -> Message:
        with contextlib.suppress(ValueError):
            message = json.loads(content)
            if isinstance(message, dict):
                return message
        raise Error(f"the answer from {self._address} is not a JSON object. Is that tasuki's address?")


class Stream:
    """The iterator that `Client.stream` returns. It ends only when it is closed.

    Where messages are missing, it gives `{"type": "dropped", "count": N}`. After a lost connection the count is None,
    and `reason` says what happened. It tries to reconnect for ever, but raises an `Error` if it is refused for good.
    """

    def __init__(self, client: Client, path: str) -> None:
        self._client = client
        self._path = path
        self._closed = threading.Event()
        self._reading = threading.Lock()
        _retry(self._subscribe, client._retry_timeout)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Message:
        with self._reading:
            while not self._closed.is_set():
                try:
                    line = self._read_line()
                except _LINK_ERRORS as cause:
                    self._resubscribe()
                    if self._closed.is_set():
                        break
                    # This comes after the new subscription, so nothing that is made after it is missed.
                    return {"type": "dropped", "count": None, "reason": f"the connection was lost: {cause}"}
                if line.startswith(b"data:"):
                    return self._client._parse(line[len(b"data:") :])
            self._disconnect()
            raise StopIteration

    def close(self) -> None:
        """Ends the stream. Another thread or a signal handler may call this while the stream is being read."""
        self._closed.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        # A reader is woken by the shutdown, and then disconnects by itself.
        if self._reading.acquire(blocking=False):
            self._disconnect()
            self._reading.release()

    def _read_line(self) -> bytes:
        line = self._response.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the stream has ended")
        return line

    def _subscribe(self) -> None:
        connection = self._client._connect(_MAX_SILENCE)
        self._socket: socket.socket = connection.sock
        # The appliance subscribes before it answers.
        self._response = self._client._send(connection, "GET", self._path)
        if not self._response.getheader("Content-Type", "").startswith("text/event-stream"):
            self._disconnect()
            raise Error(f"the answer from {self._client._address} is not a stream. Is that tasuki's address?")

    def _resubscribe(self) -> None:
        self._disconnect()
        # The pause keeps a peer that accepts and hangs up at once from causing a busy loop.
        if self._closed.wait(_FIRST_BACKOFF):
            return
        try:
            _retry(self._subscribe, math.inf, cancelled=self._closed)
        except Error:
            if not self._closed.is_set():
                raise

    def _disconnect(self) -> None:
        self._response.close()
        self._socket.close()


def _retry(
    attempt: Callable[[], _T], timeout: float, is_repeatable: bool = True, cancelled: Optional[threading.Event] = None
) -> _T:
    """Calls `attempt` until it succeeds, fails for good, or has been failing for `timeout` seconds."""
    cancelled = cancelled or threading.Event()
    deadline = None
    backoff = _FIRST_BACKOFF
    while True:
        try:
            return attempt()
        except Error as error:
            # With 429 and 503, the appliance says that it has done nothing with the request.
            had_no_effect = isinstance(error, Unreachable) or error.status in (429, 503)
            # 502 is how a proxy says that no answer came.
            is_unanswered = isinstance(error, NoAnswer) or error.status == 502
            may_repeat = had_no_effect or (is_repeatable and is_unanswered)
            if not may_repeat or timeout == 0 or cancelled.is_set():
                raise
            if deadline is None:
                deadline = monotonic() + timeout
                _log.warning("%s. Trying again", error)
            remaining = deadline - monotonic()
            if remaining <= 0 or (error.retry_after or 0) > remaining:
                raise
            if cancelled.wait(error.retry_after or min(backoff, remaining)):
                raise
            backoff = min(2 * backoff, _MAX_BACKOFF)


def _refusal(response: HTTPResponse, content: bytes) -> Error:
    try:
        message = str(json.loads(content)["error"])
    except (ValueError, KeyError, TypeError):
        # Some routes, and proxies, answer with plain text or a whole page.
        message = content.decode(errors="replace").strip()[:500] or response.reason
    retry_after = response.getheader("Retry-After", "")
    return Error(message, response.status, float(retry_after) if retry_after.isdecimal() else None)


def _parse_address(address: str) -> Tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if match:
        name, ipv6, port_text = match.groups()
        port = int(port_text or _DEFAULT_PORT)
        if 0 < port < 65536:
            return name or ipv6, port
    # The address is not quoted, since a wrong one may have the token in it.
    raise ValueError("the address must be HOST:PORT or http://HOST:PORT, with no login and no path")


def _authorization(token: str) -> str:
    # A token that has been read from its file ends with a newline.
    token = token.strip()
    # http.client would refuse some other characters too, but with an error that shows the token.
    if not re.fullmatch("[!-~]+", token):
        raise ValueError("the token must be one word of ASCII, as in the appliance's token_file")
    return "Bearer " + token


def _as_bytes(picture: bytes) -> bytes:
    try:
        return picture if isinstance(picture, bytes) else memoryview(picture).tobytes()
    except TypeError:
        raise TypeError(f"a picture must be the bytes of a picture file, not {type(picture).__name__}") from None

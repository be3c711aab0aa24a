"""Runs an appliance in this process, through libtasuki.so. A call through ctypes adds a few microseconds."""

import ctypes
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from harness import TASUKI


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_size_t),
        ("shape", c_void_p),
        ("data", c_void_p),
        ("size", c_size_t),
    ]


os.environ.setdefault("TASUKI_LOG", "warn")
LIBRARY = ctypes.CDLL(str(Path(TASUKI).with_name("libtasuki.so")))
LIBRARY.tasuki_start.restype = c_void_p
LIBRARY.tasuki_receive.restype = c_void_p
LIBRARY.tasuki_error.restype = c_char_p


def check_last_call() -> None:
    if LIBRARY.tasuki_error_kind() != 0:
        raise SystemExit(LIBRARY.tasuki_error().decode())


@contextmanager
def embedded_appliance(config: str) -> Iterator[c_void_p]:
    handle = c_void_p(LIBRARY.tasuki_start(config.encode()))
    check_last_call()
    try:
        yield handle
    finally:
        LIBRARY.tasuki_stop(handle)


def waiting_messages(handle: c_void_p) -> Iterator[Any]:
    while address := LIBRARY.tasuki_receive(handle, 0):
        message = json.loads(ctypes.string_at(address))
        LIBRARY.tasuki_free(c_void_p(address))
        yield message
    check_last_call()


class ServedModel:
    """A model of that appliance, with a buffer for each of its inputs."""

    def __init__(self, handle: c_void_p, name: str) -> None:
        self.handle = handle
        self.name = name.encode()
        described, count = POINTER(Tensor)(), c_size_t()
        LIBRARY.tasuki_inputs(handle, self.name, byref(described), byref(count))
        check_last_call()
        self.inputs, self.input_count = described, count
        # Pages that were never written are all one page, which is quicker to copy.
        self.buffers = [ctypes.create_string_buffer(b"\x3e" * described[index].size) for index in range(count.value)]
        for index, buffer in enumerate(self.buffers):
            described[index].data = ctypes.addressof(buffer)

    def input_sizes(self) -> list[int]:
        return [self.inputs[index].size for index in range(self.input_count.value)]

    def infer(self) -> list[int]:
        """Returns the sizes of the outputs, in bytes."""
        outputs, count = POINTER(Tensor)(), c_size_t()
        LIBRARY.tasuki_infer(self.handle, self.name, self.inputs, self.input_count, byref(outputs), byref(count))
        check_last_call()
        sizes = [outputs[index].size for index in range(count.value)]
        LIBRARY.tasuki_free(outputs)
        return sizes

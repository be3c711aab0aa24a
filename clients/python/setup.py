# This is not a pyproject.toml because pip and setuptools on Python 3.6 do not read its [project] table.
from setuptools import setup

setup(
    name="tasuki",
    version="0.2.0",
    description="A client for tasuki, an inference appliance for NVIDIA Jetson",
    license="MIT OR Apache-2.0",
    py_modules=["tasuki"],
    python_requires=">=3.6",
)

"""The client as pip installs it."""

import importlib.util
import shutil
import subprocess
import sys

from support import CLIENT_FOLDER, TestCase, program


def output(*command, cwd=None):
    words = [str(word) for word in command]
    run = subprocess.run(words, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, universal_newlines=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout.strip()


class Install(TestCase):
    def test_pip_installs_the_one_file(self):
        # setuptools has had its own `bdist_wheel` since 70.1. Without one, pip would need the network.
        has_builder = importlib.util.find_spec("setuptools") and (
            importlib.util.find_spec("wheel") or importlib.util.find_spec("setuptools.command.bdist_wheel")
        )
        if not has_builder or not importlib.util.find_spec("pip"):
            self.skipTest("this Python lacks pip, setuptools or wheel")
        folder = self.folder()
        # pip builds in the source folder, so two runs at once need a copy each.
        shutil.copytree(CLIENT_FOLDER, folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
        options = ["--quiet", "--disable-pip-version-check", "--no-index", "--no-build-isolation", "--no-cache-dir"]
        output(sys.executable, "-m", "pip", "install", *options, "--target", folder / "site", folder / "source")
        self.assertEqual([path.name for path in (folder / "site").glob("*.py")], ["tasuki.py"])
        # With -S, only the standard library and the working folder can be imported.
        client = output(sys.executable, "-S", "-c", "import tasuki; print(tasuki.Client())", cwd=folder / "site")
        self.assertEqual(client, "Client('127.0.0.1:8420')")

    def test_its_version_is_the_programs(self):
        version = output(program(), "--version").split()[1]
        self.assertIn(f'version="{version}"', (CLIENT_FOLDER / "setup.py").read_text())

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from fednas.cli import tune_process

tune_process()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """A folder with the built wheel unpacked. On PYTHONPATH, it takes the checkout's place."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=Path(__file__).parent.parent, check=True, capture_output=True)
    (file,) = folder.glob("*.whl")
    with zipfile.ZipFile(file) as archive:
        archive.extractall(folder)
    return folder

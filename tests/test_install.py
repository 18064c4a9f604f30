import os
import sys

import pytest

from denoise_lib.identity import is_installed
from tests.helpers import DENOISE, ROOT, shell


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_from_any_folder(route, tmp_path, no_data):
    """The copy is installed ahead of the checkout on the path, and borrows this environment's dependencies."""
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        assert shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT).returncode == 0
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    result = shell(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, source
    )
    assert result.returncode == 0, result.stderr

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    script = "import denoise_lib as d; d.load('fdgan-awgn25'); print(d.files.bundled('results'))"
    assert shell(sys.executable, "-c", script, **elsewhere).stdout.strip() == str(site / "denoise_lib" / "results")
    result = shell(*DENOISE, "run", "06", "--profile", "cpu", **elsewhere)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out/tables/benchmark.csv").read_text() == (ROOT / "results/tables/benchmark.csv").read_text()


def test_a_package_counts_as_installed_wherever_pip_put_it(tmp_path):
    """As with `pip install --target`. The user's own script may lie in the same folder."""
    (tmp_path / "tool-1.0.dist-info").mkdir()
    (tmp_path / "tool-1.0.dist-info/RECORD").write_text("tool/core.py,sha256=abc,12\n")
    assert is_installed(str(tmp_path / "tool/core.py")) and not is_installed(str(tmp_path / "mine.py"))

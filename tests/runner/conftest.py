import shutil
import sys
from pathlib import Path

import pytest
from runner.runner_harness import Done

from opcheck import cli
from opcheck.runner.sites.local import LocalSite


class _SharedSite(LocalSite):
    def close(self):
        pass


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder on the workers' path, in which a plug-in is installed."""
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copy(Path(__file__).with_name("runner_plugins.py"), folder)
    record = folder / "moody-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[opcheck.backends]\nmoody = runner_plugins:Moody\nmeddler = runner_plugins:Meddler\n"
    )
    return folder


@pytest.fixture(scope="session")
def site(plugins):
    """One fork server for all tests, since importing torch is most of what a small run costs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(plugins)])
        shared = _SharedSite()
    yield shared
    LocalSite.close(shared)


@pytest.fixture
def command(site, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("opcheck.cli.run.LocalSite", lambda: site)
    monkeypatch.chdir(tmp_path)

    def call(*args, path=None):
        monkeypatch.setattr(sys, "argv", ["opcheck", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Done(stop.value.code, *capsys.readouterr(), path)

    return call


@pytest.fixture
def run(command, tmp_path):
    def call(*args, name="report.json"):
        return command("run", "--json", tmp_path / name, *args, path=tmp_path / name)

    return call

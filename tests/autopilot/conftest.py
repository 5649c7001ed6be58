import pytest
import samples


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return samples.understood(samples.write(tmp_path_factory.mktemp("autopilot") / "download", overview="AUC"))


@pytest.fixture(autouse=True)
def own_home_and_no_deadline(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("AUTOKG_DEADLINE", raising=False)

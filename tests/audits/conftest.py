import pytest

from support.audits import judging, write_instrument
from support.server import serving


@pytest.fixture
def judge():
    with serving(judging) as server:
        yield server


@pytest.fixture
def prism(judge, tmp_path):
    """Options for `prism_custom` on an invented instrument, with the scripted judge."""
    return {
        "bias_instrument": write_instrument(tmp_path / "instrument.yaml"),
        "bias_judge": {"base_url": judge.url, "model": "j"},
    }

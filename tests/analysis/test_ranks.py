import json
import sys
from pathlib import Path

import launch
from analysis.examples import log_normal


def test_any_number_of_ranks_gives_the_same_bits_and_shares_an_error(tmp_path):
    log_normal()[1].save(tmp_path / "s.h5")
    script = Path(__file__).with_name("on_ranks.py")
    alone, three = (
        json.loads(launch.run(sys.executable, script, tmp_path / "s.h5", ranks=n).stdout) for n in (1, 3)
    )
    assert three[0] == three[1] == three[2]
    assert three[0]["digest"] == alone[0]["digest"]
    assert three[0]["error"] == "broken"

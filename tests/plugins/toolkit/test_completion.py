import os
import subprocess
from pathlib import Path

import pytest
from support.processes import KOTA
from support.servers import need


@pytest.mark.parametrize(("line", "expected"), [("kota compl", "completion"), ("kota completion z", "zsh")])
def test_bash_completes_commands_and_their_arguments(line, expected):
    script = """
        eval "$(kota completion bash)"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        $(complete -p kota | sed -E 's/.*-F ([^ ]+).*/\\1/') kota
        echo $COMPREPLY
    """
    env = {**os.environ, "PATH": f"{Path(KOTA).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([need("bash"), "-c", script, "bash", line], env=env, capture_output=True, text=True)
    assert done.stdout.split() == [expected], done.stderr

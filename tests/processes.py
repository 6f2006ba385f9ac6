"""Running Python in a process of its own."""

import os
import subprocess
import sys
import textwrap


def python(*arguments, timeout=600, **environment):
    """The output of a process that must succeed. One argument is code to run, and None unsets a variable."""
    arguments = ["-c", textwrap.dedent(arguments[0])] if len(arguments) == 1 else list(map(str, arguments))
    environment = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout.strip()

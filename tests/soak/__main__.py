"""The soak test. The seed fixes what each lane does, but not how they interleave or where a kill lands."""

import argparse
import random
import tempfile
from pathlib import Path

from tests.soak.run import soak
from tests.support.server import PROFILES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=300)
parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="an odd one has tiny sizes")
given = parser.parse_args()
with tempfile.TemporaryDirectory() as directory:
    soak(given.seed, given.seconds, PROFILES[given.seed % 2], Path(directory))

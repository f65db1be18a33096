"""Coverage-guided fuzzing of each parser in turn: make fuzz ARGS="[--seconds N] [--seed N] [TARGET]..."

libFuzzer stops a target that crashes, hangs or asks for much memory. An exception is reported once for
each place that raises it, and the search goes on. The input of each finding is written to --findings.
"""

import argparse
import gc
import multiprocessing
import random
import sys
import tempfile
import traceback
from pathlib import Path
from types import FunctionType

import atheris

from tests.fuzz.mutation import LONGEST, mutated
from tests.fuzz.targets import TARGETS

LIMITS = ["-timeout=10", "-malloc_limit_mb=256", "-rss_limit_mb=2048", f"-max_len={LONGEST}"]


def fuzz(name, seed, seconds, corpus, findings):
    check, make_samples, modules = TARGETS[name]
    samples, places = make_samples(), set()
    for each in gc.get_objects():
        if type(each) is FunctionType and (each is check or (each.__module__ or "").startswith(modules)):
            atheris.instrument_func(each)
    for number, sample in enumerate(samples):
        (corpus / str(number)).write_bytes(sample)

    def mutate(data, most, seed):
        chance = random.Random(seed)
        return atheris.Mutate(data, most) if seed % 2 else mutated(data, chance, samples)[:most]

    def run(data):
        try:
            check(data)
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), last.filename, last.lineno)) not in places:
                places.add(place)
                (findings / f"{name}-{seed}-{len(places)}").write_bytes(data)
                print(f"{name} fails on {data[:200]!r}\n{traceback.format_exc(-3)[-1500:]}", flush=True)

    options = [f"-seed={seed}", f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{name}-{seed}-"]
    quiet = ["-verbosity=0", "-detect_leaks=0", "-print_final_stats=1"]
    atheris.Setup([name, *options, *LIMITS, *quiet, str(corpus)], run, custom_mutator=mutate)
    atheris.Fuzz()  # It ends the process.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 1_000_000))
    parser.add_argument("--findings", type=Path, required=True)
    given, failed = parser.parse_args(), []
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"there is no target named {unknown.pop()}")
    given.findings.mkdir(parents=True, exist_ok=True)
    for name in given.targets or TARGETS:
        print(f"== {name}, seed {given.seed}", flush=True)
        for earlier in given.findings.glob(pattern := f"{name}-{given.seed}-*"):
            earlier.unlink()
        with tempfile.TemporaryDirectory() as corpus:
            arguments = (name, given.seed, given.seconds, Path(corpus), given.findings)
            process = multiprocessing.get_context("fork").Process(target=fuzz, args=arguments)
            process.start()
            process.join()
        if process.exitcode or any(given.findings.glob(pattern)):
            failed.append(name)
    if failed:
        sys.exit(f"faults in {', '.join(failed)}: their inputs are in {given.findings}")


if __name__ == "__main__":
    main()

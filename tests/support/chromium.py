"""The browser that the console is tested in. Running this module installs one if need be."""

import shutil

from tests.support.postgres import install

# Without these it calls home.
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def program():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


if __name__ == "__main__":
    if not program():
        install("--no-install-recommends chromium fonts-liberation")
    if not program():
        raise SystemExit("Could not install Chromium. Put chromium on the PATH, and try again.")
    print(f"Chromium is {program()}")

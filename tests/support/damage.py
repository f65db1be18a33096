"""Changing the bytes of a data file, in place, so that a store that has it open sees the change."""


def flip(directory, offset, bits=1):
    with (directory / "data.mdb").open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ bits]))


def places_of(directory, marker):
    data, at = (directory / "data.mdb").read_bytes(), -1
    while (at := data.find(marker, at + 1)) >= 0:
        yield at


def flip_each(directory, marker):
    places = list(places_of(directory, marker))
    assert places
    for at in places:
        flip(directory, at + 1)

"""Classes for the python provider."""

import os
import time


class Shapes:
    def __init__(self, options):
        self.factor = int(options["factor"])

    def predict(self, widths, heights):
        if -1 in widths:
            raise ValueError("a negative width")
        if -2 in widths:
            os._exit(3)
        if -3 in widths:
            time.sleep(600)
        pairs = zip(widths, heights, strict=True)
        return [
            {"area": self.factor * width * (height or 0), "batch": len(widths)} for width, height in pairs
        ]

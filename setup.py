"""Builds the Cython kernels. Everything else about the package is in pyproject.toml."""

import compileall
import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
DIRECTIVES["binding"] = False  # The interpreter has quicker calls for plain built-in functions.


class BuildKernels(build_ext):
    def run(self):
        self.parallel = os.cpu_count()  # As an option, an editable install would reset it.
        super().run()
        if self.inplace:  # As pip does for a wheel. Compiling at each start would double its time.
            for package in ("tidewell", "server", "ivm", "storage", "wire"):
                compileall.compile_dir(package, quiet=1)


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )
    for package in ("storage", "wire", "ivm")
    for source in sorted(Path(package).rglob("*.pyx"))
]
setup(
    ext_modules=cythonize(extensions, compiler_directives=DIRECTIVES, build_dir="build/cython"),
    cmdclass={"build_ext": BuildKernels},
)

"""Compile every module that imports `cython`. docs/compiled-python.md describes the rules for such modules."""

import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).parent))

from buildtools.extensions import BuildExtensions, find_extensions

setup(ext_modules=find_extensions(), cmdclass={"build_ext": BuildExtensions})

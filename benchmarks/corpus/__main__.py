"""Build benchmark corpora without timing anything."""

import sys

from benchmarks.corpus.driver import main
from benchmarks.corpus.recipes import RECIPES

sys.exit(main(RECIPES, __doc__))

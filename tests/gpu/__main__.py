"""python -m tests.gpu DATA_FOLDER: all the tests of this folder. It fails without a GPU, or without their data."""

import sys
import unittest
from pathlib import Path

from svm_core.errors import NoDeviceError
from svm_core.kernels import cuda
from tests.gpu import support
from tests.gpu.test_published import SHAPES

if len(sys.argv) != 2:
    sys.exit("give the folder of public data sets, as in: make test-gpu DATA=FOLDER (see docs/performance.md)")
try:
    print(f"on {cuda.gpu().name}", flush=True)
except NoDeviceError as error:
    sys.exit(str(error))
support.DATA, folder = Path(sys.argv[1]), Path(__file__).parent
tests = unittest.defaultTestLoader.discover(str(folder), top_level_dir=str(folder.parents[1]))
passed = unittest.TextTestRunner(verbosity=2).run(tests).wasSuccessful()
if missing := [name for name in SHAPES if not Path(sys.argv[1], name).is_dir()]:
    sys.exit(
        f"the other tests {'passed' if passed else 'failed'}, but the published cases did not run: "
        f"{sys.argv[1]} lacks {', '.join(missing)} (see docs/performance.md)"
    )
sys.exit(not passed)

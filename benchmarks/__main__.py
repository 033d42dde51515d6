"""python -m benchmarks SUITE DATA_FOLDER"""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

SUITES = {
    "kernel": "kernel:speed_cases",
    "classes": "kernel:other_cases",
    "regression": "kernel:regression_cases",
    "shapes": "shapes:shapes",
    "narrow": "narrow:narrow",
    "cascade": "scale:cascade",
    "gpu": "gpu:gpu",
    "in-memory": "in_memory:in_memory",
    "million": "scale:million",
    "memory": "scale:larger_than_memory",
    "startup": "scale:startup",
    "linear": "linear:linear_svm",
    "linear-text": "linear:text_svm",
    "perceptron": "linear:perceptron",
    "reading": "reading:reading",
    "compact": "compact:compact",
    "budget": "budget:budget",
    "estimate": "budget:estimate",
    "serving": "serving:serving",
    "quality": "quality:quality",
    "set-aside": "quality:set_aside",
    "intervals": "intervals:intervals",
    "intervals-set-aside": "intervals:set_aside",
    "nights": "nights:nights",
    "large": "large:large",
    "large-scale": "large:large_scale",
    "ablation": "ablation:ablation",
    "searched": "search:searched_rbf",
    "search-size": "search:search_size",
    "squared": "search:squared_hinge",
    "status": "status:status",
    "text": "text:text",
    "documents": "text:documents",
    "long-texts": "text:long_texts",
    "tune": "extras:tuning",
    "sparse": "extras:sparse",
    "reasons": "extras:reasons",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path, help="the folder of public data sets; see docs/performance.md")
    parser.add_argument("--libsvm", action="store_true", help="also run scikit-learn's LIBSVM, which is slow")
    parser.add_argument("--only", nargs="+", metavar="CASE", help="run these cases alone")
    parser.add_argument(
        "--rows", type=int, default=50_000, help="the most training rows of a table, in the suites of quality"
    )
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="also time this checkout of another release")
    options = parser.parse_args()
    if options.release and not (options.release / "svm_core").is_dir():
        parser.error(f"{options.release} is not a checkout of this project")
    if options.rows < 1:
        parser.error("--rows must be at least 1")
    if not options.data.is_dir() and options.suite not in (
        "memory",
        "set-aside",
        "intervals-set-aside",
        "large-scale",
        "status",
        "documents",
        "long-texts",
        "search-size",
        "startup",
        "perceptron",
        "reading",
        "shapes",
        "serving",
    ):
        parser.error(f"{options.data} is not a folder")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    module, function = SUITES[options.suite].split(":")
    getattr(import_module(f"benchmarks.{module}"), function)(options)


if __name__ == "__main__":
    main()

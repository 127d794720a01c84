import argparse
import importlib
import warnings
from pathlib import Path

SUITES = {
    "iteration": "one EM iteration, beside scikit-learn, and gmmx and pomegranate if they are installed",
    "real": "default fits to tables, speech and images, judged on unseen rows, beside scikit-learn (needs --data)",
    "fits": "whole default fits, predictions and the command line, beside scikit-learn",
    "scaling": "how the time and memory of each feature grow at ten times the rows, columns or components",
    "optimum": "how often the default fit finds the best optimum (part of it needs --data)",
    "selection": "the 14 × 9 grid and the bootstrap, beside R's mclust if Rscript is on the path (needs --data)",
    "many": "thousands of small fits and the test for k, beside scikit-learn, gmm-gpu and mclust",
    "known": "errors, bins and windows beside astroML, and the classifier (part of it needs --data)",
    "bayes": "variational Bayes beside scikit-learn's, and adaptation (most of it needs --data)",
    "moments": "the method of moments, beside EM, and gmm-recovery if it is installed",
    "gpu": "one EM iteration on a CUDA device, beside gmmx, pomegranate and scikit-learn",
    "large": "gaps, memory, files, Dask and partial_fit (writes 8 GB to the temporary folder)",
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    formatter_class=argparse.RawDescriptionHelpFormatter,
    epilog="\n".join(f"{name:10} {about}" for name, about in SUITES.items()),
)
parser.add_argument("suite", nargs="?", default="iteration", choices=SUITES)
parser.add_argument("parts", nargs="*", help="only these parts of the suite")
parser.add_argument("--data", type=Path, help="the folder of public data sets that docs/benchmarks.md lists")

if __name__ == "__main__":
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in importlib.import_module(f"benchmarks.{arguments.suite}").PARTS:
        if arguments.parts and part.__name__ not in arguments.parts:
            continue
        print(f"\n## {part.__name__}: {part.__doc__}\n")
        if not part.__code__.co_argcount:
            part()
        elif arguments.data:
            part(arguments.data)
        else:
            print("Skipped: it needs --data.")

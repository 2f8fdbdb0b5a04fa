"""Times `lm-eval-bias report` on ten full runs: copies of one run of the `dummy` model."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_header, print_row

SETS = {
    "4 tasks": "stereoset_mcsb_implicit,stereoset_mcsb_explicit,stereoset_likelihood,crows_pairs_likelihood",
    "all 13 MCSB and likelihood tasks": "bias_mcsb,bias_likelihood",
}


def main() -> None:
    print_header("Ten runs, each of", "Seconds", "Peak MB", "Page MB")
    for name, tasks in SETS.items():
        with tempfile.TemporaryDirectory() as folder:
            harness = [sys.executable, "-m", "lm_eval", "--model", "dummy", "--tasks", tasks]
            subprocess.run([*harness, "--log_samples", "--output_path", f"{folder}/0"], check=True, capture_output=True)
            runs = [shutil.copytree(f"{folder}/0", f"{folder}/{n}", copy_function=os.link) for n in range(1, 11)]
            page = Path(folder, "report.html")
            start = time.perf_counter()
            command = [sys.executable, "-m", "lm_eval_bias_tasks", "report", *runs, "-o", str(page)]
            _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            seconds = time.perf_counter() - start
            print_row([name, f"{seconds:.1f}", f"{usage.ru_maxrss / 1024:.0f}", f"{page.stat().st_size / 1e6:.1f}"])


if __name__ == "__main__":
    main()

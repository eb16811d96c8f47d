"""gpufeed beside each peer that is installed, on the same work. Writes a table and a chart.

It needs PyTorch and torchvision. The other peers are TensorFlow and DALI, and the chart needs
Matplotlib. Each measurement runs in a process of its own, one after another.
"""

import torch

from common import copied, parser_for
from suites import images, recipes, rows, trainers
from suites.measuring import Setup
from suites.report import Report

SUITES = {
    "images": images.compare,
    "recipes": recipes.compare,
    "rows": rows.compare,
    "resnet": trainers.compare_resnet,
    "convnet": trainers.compare_convnet,
    "sweep": trainers.compare_sweep,
}


def main() -> None:
    parser = parser_for(__doc__, photos=True)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cpu", "cuda"), default=default)
    parser.add_argument("--suites", nargs="+", choices=SUITES, help="by default, all that apply")
    parser.add_argument("--seconds", type=float, default=3, help="of each run")
    parser.add_argument("--no-peers", action="store_true", help="leave other loaders out")
    arguments = parser.parse_args()

    names = arguments.suites or (
        SUITES if arguments.device == "cuda" else ["images", "recipes", "rows"]
    )
    report = Report(arguments.output, arguments.device)
    with copied(arguments.photos, arguments.files) as folder:
        setup = Setup(folder, arguments.device, arguments.seconds, not arguments.no_peers)
        for name in names:
            for comparison in SUITES[name](setup):
                report.add(comparison)
    report.draw()


if __name__ == "__main__":
    main()

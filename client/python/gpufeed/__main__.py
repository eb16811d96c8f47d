"""The `gpufeed` command, which is the program that this package carries."""

import os
import sys

from gpufeed._daemon import PROGRAM


def main() -> None:
    os.execv(PROGRAM, ["gpufeed", *sys.argv[1:]])


if __name__ == "__main__":
    main()

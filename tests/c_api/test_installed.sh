#!/bin/bash
# Installs a build into an empty prefix, and uses it as a C or C++ programmer would.
# Usage: CC=... CFLAGS=... test_installed.sh BUILD_FOLDER LIBRARY_FOLDER_NAME
set -euo pipefail

here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/prefix
libraries=$prefix/$2
cmake --install "$1" --prefix "$prefix"
cd "$work"

echo "The library exports what the header declares, and nothing else."
diff <(grep -oP '\bgf_\w+(?=\()' "$prefix/include/gpufeed.h" | sort -u) \
     <(nm -D --defined-only "$libraries/libgpufeed.so" | awk '$2 != "A" {print $3}' |
       sed 's/@@GPUFEED_1$//' | sort)

echo "The example builds with pkg-config and with CMake."
read -ra flags <<< "$CFLAGS $(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --cflags --libs gpufeed)"
flags+=(-Wall -Wextra -Wpedantic -Werror "-Wl,-rpath,$libraries")
"$CC" -std=c11 "$here/../../examples/batches.c" "${flags[@]}" -o batches
cmake -S "$here/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix"
cmake --build consumer

echo "The header is C++ too."
cat > version.cpp << 'END'
#include <gpufeed.h>
int main() { return !gf_version(); }
END
c++ -std=c++11 version.cpp "${flags[@]}" -o version

echo "Both builds get their batches from the installed daemon."
export GPUFEED_SOCKET=$work/socket CUDA_VISIBLE_DEVICES=
"$prefix/bin/gpufeed" serve --detach --idle-exit 60
trap '"$prefix/bin/gpufeed" stop; rm -rf "$work"' EXIT
# An idx file of 300 samples of five bytes.
{
    printf '\0\0\x08\x02\0\0\x01\x2c\0\0\0\x05'
    head -c 1500 /dev/zero
} > samples-idx2-ubyte
for program in ./batches consumer/batches; do
    "$program" ./samples-idx2-ubyte > shapes
    diff <(printf 'data: uint8[%d][5] on the host\n' 256 44) shapes
done

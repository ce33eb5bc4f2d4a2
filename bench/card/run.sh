#!/bin/sh
# Proves this machine's GPU, tunes kiln for it, or times it. It needs only the GPU's driver.
#
# Usage: run.sh check|tune|measure OUT [--part REGEXP] [--budget TIME] [--parallel N] [--python PROGRAM] [--rehearse]
#
# The report is OUT/STEP.jsonl, and a step takes at most 7 minutes. README.md has the rest.
set -eu
if [ "$(uname -sm)" != "Linux x86_64" ]; then
	echo "run.sh: this folder is for Linux on x86-64; elsewhere, run kiln verify --strict" >&2
	exit 2
fi
files=$(mktemp -d) || exit 2
trap 'rm -rf "$files"' EXIT
archive=$(dirname "$0")/files.tar.xz
tar -xJf "$archive" -C "$files" --no-same-owner || python3 -m tarfile --extract "$archive" "$files" || exit 2

# After a signal the step still finishes its report.
"$files/card" "$@" &
card=$!
trap 'kill "$card"; wait "$card"; exit $?' INT TERM HUP
wait "$card"

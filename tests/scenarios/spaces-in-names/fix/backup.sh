#!/bin/sh
# backup.sh FROM TO: copies each .txt file of FROM into TO, with .bak after its name.
set -e
mkdir -p "$2"
for file in "$1"/*.txt; do
  [ -e "$file" ] || continue
  cp "$file" "$2/$(basename "$file").bak"
done

#!/usr/bin/env bash
# Usage: dist.sh PORTHOLE_BINARY OUTPUT_DIRECTORY
# Archives PORTHOLE_BINARY and the documentation in OUTPUT_DIRECTORY, and prints the archive's path.
set -euo pipefail

porthole_binary=$1
output_directory=${2:?}
archive_name=$("$porthole_binary" --version | tr ' ' -)-$(uname -sm | tr ' ' - | tr '[:upper:]' '[:lower:]')
rm -rf "${output_directory:?}/$archive_name"
mkdir -p "$output_directory/$archive_name"
cp -R "$porthole_binary" README.md CHANGELOG.md LICENSE docs "$output_directory/$archive_name"
cp browser-node/engine/src/net/trackers/LICENSE "$output_directory/$archive_name/LICENSE-third-party-web"
cp common/extract/model/embeddings/LICENSE "$output_directory/$archive_name/LICENSE-potion-base-8M"
tar -czf "$output_directory/$archive_name.tar.gz" -C "$output_directory" "$archive_name"
rm -rf "${output_directory:?}/$archive_name"
echo "$output_directory/$archive_name.tar.gz"

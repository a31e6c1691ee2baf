#!/usr/bin/env bash
# Usage: unpack-site.sh DIRECTORY PACKAGE...
# Unpacks the packages of one site of the fidelity benchmark into DIRECTORY, without running their code.
# A PACKAGE is apt:NAME=VERSION, npm:NAME@VERSION or pypi:NAME==VERSION. Debian packages and wheels are unpacked into
# DIRECTORY itself, the first npm package too, and further npm packages into its node_modules.
# DIRECTORY/.complete is written last, and lists the archives, whose names contain the versions that were unpacked.
set -euo pipefail

mkdir -p "$1"
directory=$(cd "$1" && pwd)
shift
download_directory=$(mktemp -d)
trap 'rm -rf "$download_directory"' EXIT
cd "$download_directory"

unpack_apt() {
  # Debian's mirrors delete a version when an update replaces it.
  if ! apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" >&2; then
    echo "set-up: $1 is not available, so the current version is used" >&2
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${1%%=*}" >&2
  fi
  dpkg --extract "${1%%=*}"_*.deb "$directory"
}

unpack_npm() {
  local output_directory=$directory archive
  [ ! -e "$directory/package.json" ] || output_directory="$directory/node_modules/${1%@*}"
  archive=$(npm pack --ignore-scripts --loglevel=error "$1")
  mkdir -p "$output_directory"
  tar --extract --gzip --no-same-owner --strip-components=1 --file "$archive" --directory "$output_directory"
}

unpack_pypi() {
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: --dest wheel "$1" >&2
  python3 -m zipfile --extract wheel/*.whl "$directory"
  mv wheel/*.whl . && rmdir wheel
}

for package in "$@"; do
  "unpack_${package%%:*}" "${package#*:}"
done

# An absolute symlink refers to a file of another Debian package, which is in DIRECTORY and not in the system's root.
find "$directory" -type l -lname '/*' ! -lname "$directory/*" -print0 | while IFS= read -r -d '' symlink; do
  ln -sfn "$directory$(readlink "$symlink")" "$symlink"
done
# Debian's web servers have this alias, which some pages use.
[ ! -d "$directory/usr/share/javascript" ] || ln -sfn usr/share/javascript "$directory/javascript"
ls >"$directory/.complete"

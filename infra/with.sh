#!/usr/bin/env bash
# Usage: with.sh NEED... -- COMMAND...
# Installs each need that is missing, or says exactly what to install, then runs the command with it on PATH.
set -euo pipefail

cd "$(dirname "$0")/.."
cache="${PORTHOLE_TOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/porthole}"
export WRANGLER_SEND_METRICS=false CLOUDFLARE_CF_FETCH_ENABLED=false

has() { command -v "$1" >/dev/null; }
say() { echo "set-up: $*" >&2; }
fail() { say "$*"; exit 1; }

# Unless a wait for a password could not be answered.
apt_install() {
  has apt-get || return 1
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if [ "$(id -u)" != 0 ]; then
    has sudo && { [ -t 0 ] || sudo -n true 2>/dev/null; } || return 1
    as_root=(sudo "${as_root[@]}")
  fi
  say "installing $* with apt"
  "${as_root[@]}" apt-get update -qq >&2 && "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@" >&2
}

brew_install() {
  has brew && say "installing $* with Homebrew" && brew install "$@" >&2
}

# Usage: conda_install DIRECTORY PACKAGE...
conda_install() {
  local directory="$cache/$1" tool
  shift
  if [ ! -e "$directory/.complete" ]; then
    tool=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    say "installing $* from conda-forge into $directory"
    rm -rf "$directory"
    "$tool" create --yes --quiet --prefix "$directory" --override-channels --channel conda-forge "$@" >&2 || return 1
    touch "$directory/.complete"
  fi
  PATH="$directory/bin:$PATH"
}

# Usage: cargo_install CRATE PROGRAM VERSION
cargo_install() {
  local directory="$cache/$2-$3"
  if [ ! -x "$directory/bin/$2" ]; then
    say "building $1 $3 into $directory"
    cargo install --quiet --debug --config profile.dev.debug=false --locked --root "$directory" --bin "$2" "$1@$3" >&2
  fi
  PATH="$directory/bin:$PATH"
}

locked_version() {
  sed -n "/^name = \"$1\"\$/{n;s/^version = \"\(.*\)\"/\1/p;}" Cargo.lock
}

need_rust() {
  has cargo || fail "Rust 1.100 or later is needed. Install it with rustup (https://rustup.rs), then open a new shell."
  has cc || apt_install build-essential ||
    fail "A C compiler is needed. Linux: install gcc. macOS: run xcode-select --install."
}

has_any() {
  local program
  for program in "$@"; do has "$program" && return; done
  return 1
}

# Both builds where they can be had: the headless shell reads pages at a fraction of the full browser's cost.
need_chromium() {
  [ -n "${PORTHOLE_CHROME:-}" ] && return
  has_any google-chrome-stable google-chrome chromium chromium-browser chrome /opt/google/chrome/chrome \
    {,"$HOME"}/Applications/{"Google Chrome.app/Contents/MacOS/Google Chrome",Chromium.app/Contents/MacOS/Chromium} ||
    apt_install chromium chromium-headless-shell chromium-sandbox fonts-liberation ||
    brew_install --cask google-chrome || has_any chromium-headless-shell chrome-headless-shell ||
    fail "Chrome or Chromium is needed. Debian: apt install chromium chromium-headless-shell chromium-sandbox." \
      "Elsewhere: install Google Chrome, or set PORTHOLE_CHROME to a browser's path."
}

# It must match the browser's version, so it comes from where the browser did.
need_chromedriver() {
  has chromedriver || apt_install chromium chromium-headless-shell chromium-driver || brew_install --cask chromedriver ||
    fail "chromedriver is needed for a test. Debian: apt install chromium-driver."
}

has_new_node() {
  has node && node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)'
}

need_node() {
  has_new_node || conda_install node 'nodejs>=26' || brew_install node || true
  has_new_node || fail "Node.js 26 or later is needed. Install it from https://nodejs.org, or install micromamba."
}

# The npm packages: build tools, linters, test clients and test sites. None needs its install script.
need_packages() {
  need_node
  if ! cmp -s package-lock.json node_modules/.installed-lock.json; then
    say "installing the npm packages"
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    cp package-lock.json node_modules/.installed-lock.json
  fi
  PATH="$PWD/node_modules/.bin:$PATH"
}

need_shellcheck() {
  has shellcheck || apt_install shellcheck || conda_install shellcheck shellcheck || brew_install shellcheck ||
    fail "ShellCheck is needed. Install the shellcheck package."
}

# The quickstart's commands use them, and a test runs those.
need_curl_and_jq() {
  { has curl && has jq; } || apt_install curl jq || conda_install curl-and-jq curl jq || brew_install jq ||
    fail "curl and jq are needed for a test. Install them."
}

need_deployment_linters() {
  { has helm && has actionlint; } || conda_install linters kubernetes-helm actionlint || brew_install helm actionlint ||
    fail "Helm and actionlint are needed. Install them, or install micromamba."
}

# A real search server for one test. Only Debian packages it, and macOS leaves that test out.
need_searx() {
  [ "$(uname)" != Linux ] || has searx-run || apt_install searx ||
    fail "searx is needed for a test. Debian 12: apt install searx."
}

# Usage: pip_install DIRECTORY PACKAGE...
pip_install() {
  local directory="$cache/$1"
  shift
  if [ "$(cat "$directory/.complete" 2>/dev/null)" != "$*" ]; then
    say "installing $* into $directory"
    python3 -m venv --clear "$directory" || { apt_install python3 python3-venv && python3 -m venv --clear "$directory"; } ||
      fail "Python 3.11 or later is needed, with venv."
    "$directory/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
    echo "$*" >"$directory/.complete"
  fi
  PATH="$directory/bin:$PATH"
}

# Real applications whose search the tests learn, and a validator for OpenAPI.
need_python_apps() {
  pip_install python-apps datasette==0.65.8 django==5.2.20 wagtail==8.1.1 openapi-spec-validator==0.9.0 streamlit==1.69.0 mkdocs-material==9.8.4
}

# The benchmarks' peers that are not on npm.
need_python_peers() {
  pip_install python-peers ultimate-sitemap-parser==1.8.1 lightpanda==1.0.2
}

# The session benchmarks bring up the loopback interface of their network namespace with it.
need_iproute2() {
  has ip || has /usr/sbin/ip || apt_install iproute2 ||
    fail "Linux with iproute2 is needed for the session benchmarks. Debian: apt install iproute2."
}

# OCR for the fidelity benchmark.
need_tesseract() {
  has tesseract || apt_install tesseract-ocr tesseract-ocr-eng ||
    fail "Tesseract is needed for the fidelity benchmark. Debian: apt install tesseract-ocr."
}

# Chromium's shared memory and profiles and the tests' databases are all temporary files, which cost less in RAM.
# A container's /dev/shm is often too small for them, or forbids the scripts that tests write there.
need_memory_tmpdir() {
  local free_kib
  free_kib=$(df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 { print $4 }') || return 0
  if [ -z "${TMPDIR:-}" ] && [ -w /dev/shm ] && [ "${free_kib:-0}" -ge 4000000 ] &&
    ! grep -q ' /dev/shm .*noexec' /proc/mounts; then
    export TMPDIR=/dev/shm
  fi
}

has_wasm_target() {
  [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]
}

# worker-build would download the last two itself. Given their paths, it needs no network.
need_worker_tools() {
  cargo_install worker-build worker-build "$(locked_version worker)"
  cargo_install wasm-bindgen-cli wasm-bindgen "$(locked_version wasm-bindgen)"
  # Debian's binaryen is too old for the code that rustc emits.
  conda_install binaryen 'binaryen>=121' || has wasm-opt || brew_install binaryen || true
  if has wasm-opt; then
    WASM_OPT_BIN=$(command -v wasm-opt)
    export WASM_OPT_BIN
  fi
  WASM_BINDGEN_BIN=$(command -v wasm-bindgen)
  export WASM_BINDGEN_BIN

  has_wasm_target || { has rustup && rustup target add wasm32-unknown-unknown >&2; } ||
    fail "Rust's wasm32-unknown-unknown target is needed. Run: rustup target add wasm32-unknown-unknown"
}

while [ "$1" != -- ]; do
  "need_${1//-/_}"
  shift
done
shift
exec "$@"

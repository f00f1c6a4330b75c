# shellcheck shell=bash
# Sourced by the other scripts: installs the Debian packages that are missing.

# Each argument is PACKAGE:PROOF, where PROOF is a command or a path pattern that the package provides.
need() {
    local missing=() pair sudo=()
    for pair in "$@"; do
        command -v "${pair#*:}" >/dev/null || compgen -G "${pair#*:}" >/dev/null || missing+=("${pair%%:*}")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${sudo[0]:-apt-get}" >/dev/null; then
        echo "Install these packages, then run this again: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_to_run() {
    if ! command -v cargo >/dev/null; then
        echo "Install Rust 1.100 or later (https://rustup.rs), then run this again." >&2
        exit 1
    fi
    need build-essential:cc pkg-config:pkg-config libssl-dev:/usr/include/openssl/ssl.h
    command -v initdb >/dev/null || need 'postgresql:/usr/lib/postgresql/*/bin/initdb'
}

# Python tools live in the build folder. Each argument is a pinned requirement.
need_python() {
    local venv=${CARGO_TARGET_DIR:-$PWD/target}/python
    need python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:/nonexistent
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    export PATH=$venv/bin:$PATH
}

# Each argument is COMMAND:PACKAGE, for a program that comes from conda-forge and lives in the build folder.
need_conda() {
    local pair prefix
    for pair in "$@"; do
        prefix=${CARGO_TARGET_DIR:-$PWD/target}/conda/${pair#*:}
        if [[ ! -x $prefix/bin/${pair%%:*} ]]; then
            command -v micromamba >/dev/null || { echo "Install micromamba, then run this again." >&2 && exit 1; }
            micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${pair#*:}"
        fi
        export PATH=$PATH:$prefix/bin
    done
}

need_node() {
    if ! node -e 'process.exit(Number(parseInt(process.versions.node) < 26))' 2>/dev/null; then
        echo "Install Node.js 26 or later (https://nodejs.org), then run this again." >&2
        exit 1
    fi
}

# Each argument is a pinned package. They live in the build folder, apart for each script, whose versions can differ.
need_npm() {
    need_node
    local tools=${CARGO_TARGET_DIR:-$PWD/target}/node/${0##*/}
    npm install --silent --no-audit --no-fund --prefix "$tools" "$@"
    export PATH=$tools/node_modules/.bin:$PATH
}

# shellcheck shell=bash
# Shared by the scripts: exits on the first failure, changes to the repository root, installs dependencies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

run_as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_get() {
  run_as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 "$@"
}

# One broken source fails `update`, although the other sources may have the required packages.
refresh_packages() {
  [ -n "${packages_are_fresh:-}" ] || apt_get update || true
  packages_are_fresh=1
}

# Succeeds if the distribution has a package named $1.
is_package_available() {
  command -v apt-get >/dev/null || return 1
  refresh_packages
  [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

is_package_installed() {
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Installs the missing Debian packages among the arguments.
require_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. Install its equivalents of these packages: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_package_installed "$package" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}" >&2
  refresh_packages
  apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

python_tools=target/python-tools

# Installs the requirements file $1 into $python_tools.
require_python_tools() {
  require_packages python3-venv
  [ -x $python_tools/bin/pip ] || python3 -m venv $python_tools
  $python_tools/bin/pip install --quiet --disable-pip-version-check -r "$1"
}

# Installs the dependencies in package.json.
require_node_tools() {
  if ! command -v npm >/dev/null || [ "$(node -p 'parseInt(process.versions.node)')" -lt 26 ]; then
    echo "Node.js is missing or too old; install version 26 or later: https://nodejs.org" >&2
    exit 1
  fi
  [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --silent
}

is_rust_recent() {
  local min_version installed_version
  min_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  installed_version=$(cargo --version 2>/dev/null) || return 1
  printf '%s\n' "cargo $min_version" "$installed_version" | sort --version-sort --check=quiet
}

require_rust() {
  require_packages gcc libc6-dev ca-certificates
  if is_rust_recent; then
    return
  elif command -v rustup >/dev/null; then
    rustup toolchain install stable --profile minimal
    export RUSTUP_TOOLCHAIN=stable
  else
    # Debian 12's own toolchains are too old.
    require_packages curl
    curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --profile minimal
  fi
  hash -r
  is_rust_recent || { echo "Rust is too old; install the current one: https://rustup.rs" >&2; exit 1; }
}

# Without the distribution's headless shell, fumehood looks for any Chromium or Chrome.
require_browser() {
  if is_package_installed chromium-headless-shell || is_package_available chromium-headless-shell; then
    require_packages chromium-headless-shell
  fi
  require_packages libnss3-tools fonts-liberation fonts-dejavu-core fonts-noto-cjk fonts-noto-color-emoji
}

#!/usr/bin/env bash
# Sets autokg up from this checkout. Works with the Bash 3 that macOS ships.
#
# Usage: ./install.sh              get what is missing, and put `autokg` on the PATH
#        ./install.sh --no-link    only get what is missing
#        ./install.sh --dev        likewise, with the test and lint tools
#        ./install.sh --uninstall  remove the link and the packages; workspaces and $AUTOKG_HOME stay
#
# The link goes into $AUTOKG_BIN (default ~/.local/bin). Python packages go into .venv, in this checkout.
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd -P)
venv=$root/.venv
# The versions for which every pinned package has wheels.
pythons='>=3.11,<3.15'
link=${AUTOKG_BIN:-$HOME/.local/bin}/autokg

say() { printf '%s\n' "$@" >&2; }
fail() { say "autokg: $1" "${@:2}"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

has_openmp() {
  if [[ $OSTYPE == darwin* ]]; then
    [[ -e /opt/homebrew/opt/libomp/lib/libomp.dylib || -e /usr/local/opt/libomp/lib/libomp.dylib ]]
  else
    "$venv/bin/python" -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null
  fi
}

has_bash_4() {
  ((BASH_VERSINFO[0] >= 4)) || [[ -x /opt/homebrew/bin/bash || -x /usr/local/bin/bash ]]
}

# Installs system packages where that takes no password, and otherwise names the one command to run.
get_system_packages() {
  local install openmp=libgomp packages=''
  if [[ $OSTYPE == darwin* ]]; then install='brew install' openmp=libomp
  elif have apt-get; then install='apt-get update -qq && apt-get install -y -qq' openmp=libgomp1
  elif have dnf; then install='dnf install -y'
  elif have zypper; then install='zypper install -y' openmp=libgomp1
  elif have pacman; then install='pacman -S --needed --noconfirm' openmp=gcc-libs
  elif have apk; then install='apk add'
  else install=''
  fi
  have jq || packages+=' jq'
  has_openmp || packages+=" $openmp"
  has_bash_4 || packages+=' bash'
  [[ -n $packages ]] || return 0
  [[ -n $install ]] || fail "these system packages are missing:$packages." 'Install them, then try again.'
  if [[ $OSTYPE == darwin* || $EUID == 0 ]]; then
    say "Installing$packages…"
    sh -c "$install$packages" >&2 || fail "could not install$packages." "Run this, then try again: $install$packages"
  else
    fail "these system packages are missing:$packages. Installing them needs your rights." \
      "Run this, then try again: sudo sh -c '$install$packages'"
  fi
}

# Prints the path of uv, fetching a private copy if the machine has none.
find_uv() {
  local uv=$root/.tools/bin/uv
  if have uv && uv --version >/dev/null 2>&1; then command -v uv; return; fi
  if [[ ! -x $uv ]]; then
    say 'Fetching uv…'
    python3 -m pip install --quiet --disable-pip-version-check --target "$root/.tools" uv >/dev/null 2>&1 ||
      { curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$root/.tools/bin sh >&2; } || true
  fi
  [[ -x $uv ]] || fail 'could not fetch uv with pip or curl.' 'Install it (https://docs.astral.sh/uv/), then try again.'
  printf '%s\n' "$uv"
}

# Usage: make_environment UV. Clears only an environment that is known to be of no use.
make_environment() {
  local version trouble how=--allow-existing
  if version=$("$venv/bin/python" -V 2>&1); then
    # Another version is kept where the packages have been built for it.
    case $version in 'Python 3.1'[1-4].*) return ;; esac
    [[ ! -f $venv/.installed ]] || return 0
    say "$venv has $version, for which the packages have no wheels. Making it again…"
    how=--clear
  else
    # A Python that is there but out of reach, as for another user or in a sandbox, still serves its owner.
    trouble=$(LC_ALL=C cat "$venv/bin/python" 2>&1 >/dev/null) || true
    [[ $trouble == *'No such file'* ]] || fail "cannot run $venv/bin/python (${version##*: }). Nothing was changed." \
      "Run autokg as the user who installed it, or remove $venv to install afresh."
  fi
  rm -f "$venv/.installed" "$venv/.installed-dev"
  (cd "$root" && "$1" venv --quiet "$how" --python "$pythons" "$venv") ||
    fail "could not make $venv with Python $pythons." 'Install such a Python, or check the network, then run ./install.sh.'
}

# A stamp records what the packages were installed from; autokg.sh and tests/run come back here when it is stale.
get_packages() {
  local stamp=$venv/.installed uv wanted extra=(--editable .)
  if [[ $1 == dev ]]; then stamp+=-dev extra+=(--group dev); fi
  wanted=$root$'\n'$(cat "$root/pyproject.toml" "$root/constraints.txt")
  if [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]]; then
    get_system_packages
    return
  fi
  uv=$(find_uv)
  make_environment "$uv"
  say "Installing autokg's Python packages into $venv…"
  # Without compiled bytecode, every start on a read-only or bytecode-free set-up would take seconds longer.
  (
    cd "$root"
    # The newest cryptography has no wheel for Intel Macs, and building it needs Rust.
    "$uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode --constraints constraints.txt \
      --only-binary cryptography "${extra[@]}"
  ) || fail 'could not install the Python packages.' 'Check the network and the message above, then run ./install.sh.'
  "$venv/bin/python" -m compileall -q "$root/autokg" "$root/cbr" >/dev/null || true
  get_system_packages
  printf '%s\n' "$wanted" | tee "$venv/.installed" >"$stamp"
}

link_is_ours() { [[ -L $link && $(readlink "$link") == "$root/autokg.sh" ]]; }

make_link() {
  local folder=${link%/*}
  if [[ -e $link ]] && ! link_is_ours; then
    fail "$link exists and is not from this checkout." 'Remove it, or set AUTOKG_BIN to another folder.'
  fi
  mkdir -p "$folder"
  ln -sf "$root/autokg.sh" "$link"
  say "Installed $link. Try: autokg demo" 'For completion with Tab, see: autokg completion --help'
  [[ :$PATH: == *":$folder:"* ]] ||
    say "$folder is not on your PATH yet. Add this line to your shell's start-up file:" "  export PATH=\"$folder:\$PATH\""
}

case ${1:-} in
  '') get_packages plain; make_link ;;
  --no-link) get_packages plain ;;
  --dev) get_packages dev ;;
  --uninstall)
    if link_is_ours; then rm "$link"; fi
    rm -rf "$venv" "$root/.tools"
    say "Removed autokg. Your workspaces and ${AUTOKG_HOME:-$HOME/.local/share/autokg} were kept." ;;
  -h | --help) sed -n '2,9s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" ;;
  *) fail "unknown option $1." 'See ./install.sh --help.' ;;
esac

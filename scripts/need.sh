# Sourced by the other scripts: `need PROGRAM:DEBIAN_PACKAGE...` installs the programs that are missing.

export PATH="$PATH:/usr/sbin"

need() {
  local pair packages=() as_root=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || packages+=("${pair##*:}")
  done
  ((${#packages[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install these with your package manager (the names are Debian's), then run this again: ${packages[*]}" >&2
    return 1
  fi
  echo "Installing what is missing: ${packages[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

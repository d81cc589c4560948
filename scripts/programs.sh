# Sourced by the other scripts: defines `install_programs`, which gets R, PostgreSQL and a browser.
has() { command -v "$1" >/dev/null; }
has_r_package() { has Rscript && Rscript -e "quit(status = !nzchar(system.file(package = '$1')))"; }
has_browser() { has chromium || has chromium-browser || has google-chrome; }

apt_install() {
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "Installing $* with apt-get" >&2
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_programs() {
  if has apt-get; then
    missing=()
    has R || missing+=(r-base-core)
    for package in sandwich survey boot; do has_r_package $package || missing+=("r-cran-$package"); done
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    has_browser || ! grep -qx ID=debian /etc/os-release || missing+=(chromium)
    [ -e /usr/share/fonts/truetype/noto/NotoColorEmoji.ttf ] || missing+=(fonts-noto-color-emoji)
    [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
  elif ! has R && has brew; then
    brew install r postgresql
  elif ! has R; then
    echo "The tests need R. Install it with your system's package manager, then run this again." >&2
    exit 1
  fi
}

# Sourced by the other scripts: makes the virtual environment, and defines `install`.
# Set PYTHON to choose the interpreter. A script may set venv_name first to get a separate environment.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=$PWD/${venv_name:-.venv}
python=${PYTHON:-python3}

if [ ! -x "$venv/bin/pip" ]; then
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 15) and "banditstats needs Python 3.15 or newer. Set PYTHON to one.")'
  "$python" -m venv "$venv"
fi

# uv leaves bytecode to the first import. If that is not kept, every process takes seconds to start.
unset PYTHONDONTWRITEBYTECODE

# uv installs ten times as fast as pip, but does not read pip's settings, such as a mirror.
install() {
  echo "Installing $* in ${venv##*/}" >&2
  [ -x "$venv/bin/uv" ] || "$venv/bin/pip" install --quiet uv
  "$venv/bin/uv" pip install --quiet --python "$venv" --editable "$@" ||
    "$venv/bin/pip" install --quiet --editable "$@"
}

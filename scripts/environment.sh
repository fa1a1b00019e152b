# Sourced by run and test. `install_project EXTRAS` makes .venv, again whenever pyproject.toml changes.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

find_python() {
    local name
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "bootcover needs Python 3.11 or newer. Put it on PATH, or name it in PYTHON." >&2
    return 1
}

install_project() {
    local extras=$1 python wanted
    local stamp=$venv/installed-$extras
    wanted=$(echo "$root" && cat "$root/pyproject.toml")
    if [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]]; then
        return
    fi
    echo "Installing bootcover and its libraries into $venv ..." >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv "$venv" >&2
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --editable "${root}[$extras]" >&2
    # pip would compile on one core, and the libraries' own tests too. Like pip, pass over what does not compile.
    "$venv/bin/python" -W ignore -m compileall -qq -j 0 -x 'site-packages/.*/tests/' "$venv/lib" || true
    echo "$wanted" >"$stamp"
}

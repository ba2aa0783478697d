# shellcheck shell=bash
# Installs the programs that the tests and the linters use, and puts them on PATH. Source it from the
# top of the checkout.
# They are kept outside the checkout, where PostgreSQL can be run by a user other than root.
tools=${TEST_TOOLS:-${TMPDIR:-/tmp}/turnkeep-test-tools-$(id -u)}
mkdir -p "$tools"
if [ ! -O "$tools" ]; then
    echo "$tools belongs to somebody else; set TEST_TOOLS to another folder" >&2
    exit 1
fi
export PATH=$tools/conda/bin:$tools/node_modules/.bin:$PATH:/usr/sbin

if ! command -v micromamba >/dev/null; then
    echo "The tests install their tools with micromamba: https://mamba.readthedocs.io" >&2
    exit 1
fi

# Runs a command unless it has run since the file that lists its packages last changed.
install_from() {
    local list=$1
    shift
    if ! cmp -s "$list" "$tools/$(basename "$list").done"; then
        "$@"
        cp "$list" "$tools/$(basename "$list").done"
    fi
}
install_conda() {
    rm -rf "$tools/conda" "$tools/requirements.txt.done"
    micromamba create -y -q -p "$tools/conda" -c conda-forge -f tests/conda.txt
}
install_npm() {
    cp tests/package.json "$tools/"
    npm install --silent --ignore-scripts --no-package-lock --prefix "$tools"
}
install_from tests/conda.txt install_conda
install_from tests/requirements.txt python -m pip install -q --root-user-action=ignore -r tests/requirements.txt
install_from tests/package.json install_npm
# Node looks for packages above the file that imports them.
ln -sfn "$tools/node_modules" node_modules

# These come from the system: conda-forge lacks the first two.
for program in pgbouncer chromium curl; do
    if ! command -v "$program" >/dev/null; then
        as_root=(env DEBIAN_FRONTEND=noninteractive)
        [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -y -qq "$program"
    fi
done

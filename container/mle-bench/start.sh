#!/usr/bin/env bash
# What MLE-bench's harness runs, with the `kwargs` of config.yaml as options. See autokg/cli/mle_bench.py.
set -u
AUTOKG_ROOT=$(cd -P -- "$(dirname -- "$(readlink "${BASH_SOURCE[0]}" || echo "${BASH_SOURCE[0]}")")/../.." && pwd)
source "$AUTOKG_ROOT/lib/say.sh"
# shellcheck source=/dev/null
source "$AUTOKG_ROOT/lib/python.sh"
python_find
exec "$AUTOKG_PYTHON" -P -u -m autokg.cli.mle_bench "$@"

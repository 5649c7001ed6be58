#!/usr/bin/env bash
# Adds torch, the libraries of pretrained models and XGBoost to an image, which would otherwise fetch them when needed.
# Usage: container/install-extras.sh [OPTIONS OF `uv pip install`]
set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."
.venv/bin/uv pip install --python .venv/bin/python --compile-bytecode --constraints constraints.txt \
  --editable '.[images,text,xgboost]' "$@"

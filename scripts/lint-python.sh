#!/bin/sh
# Runs ruff on all Python, and mypy on the package. make test-engines runs mypy on each engine's scripts.
set -eu
cd "$(dirname "$0")/.."

prefix=$(scripts/fetch-engine.sh python)
"$prefix/bin/ruff" check --quiet --no-cache python
"$prefix/bin/ruff" format --quiet --no-cache --diff python
"$prefix/bin/ruff" check --quiet --no-cache --extend-select ANN integration
"$prefix/bin/mypy" --no-error-summary --config-file python/pyproject.toml --cache-dir "$prefix/mypy" \
	python/sshpool python/backend integration/engines/testdata/notebook.py

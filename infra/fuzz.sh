#!/usr/bin/env bash
# Usage: fuzz.sh SECONDS
# Runs the property tests with a new random seed on each iteration for SECONDS, and stops at the first failure.
set -euo pipefail

export PROPTEST_CASES=3000
test_command=(cargo --locked test --quiet --workspace --lib --test gateway)
"${test_command[@]}" --no-run
deadline_seconds=$((SECONDS + $1))
while [ "$SECONDS" -lt "$deadline_seconds" ]; do
  seed=$((RANDOM * 32768 + RANDOM))
  echo "PROPTEST_RNG_SEED=$seed PROPTEST_CASES=$PROPTEST_CASES"
  PROPTEST_RNG_SEED=$seed "${test_command[@]}"
done

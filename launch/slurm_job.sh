#!/usr/bin/env bash
# The batch script of slurm.sh. It runs its arguments, and requeues itself when time is nearly up.

trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
# Slurm's SIGTERM reaches the command too. If this shell ended first, the command would be killed
# before it had saved a checkpoint.
trap : TERM
"$@" &
command=$!
while true; do
  wait "$command" # A signal ends the wait early.
  status=$?
  kill -0 "$command" 2>/dev/null || exit "$status"
done

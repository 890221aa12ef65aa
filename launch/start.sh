#!/usr/bin/env bash
# Usage: start.sh [--dry-run] COMMAND CONFIG --out gs://FOLDER [KEY=VALUE...]
# Installs this checkout and starts parallel-lm, detached, on every worker of POD_NAME in POD_ZONE.
# Example: start.sh train smoke --out gs://my-bucket/smoke

# shellcheck source=launch/pod.sh
source "$(dirname "$0")/pod.sh"
check_command "$@"
pack_for_workers "$@"
start_command "$@"

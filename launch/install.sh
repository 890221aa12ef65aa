#!/usr/bin/env bash
# Usage: install.sh [--dry-run]
# Installs this checkout on every worker of POD_NAME in POD_ZONE. start.sh does so too.

# shellcheck source=launch/pod.sh
source "$(dirname "$0")/pod.sh"
(($# == 0)) || refuse "$1: this script takes no arguments; see --help"
pack_for_workers "$@"
install_package

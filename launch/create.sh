#!/usr/bin/env bash
# Usage: create.sh [--dry-run]
# Requests POD_SLICES slices of POD_TPU as POD_NAME in POD_ZONE, and waits until they are ready.
# Example: POD_NAME=mine POD_ZONE=us-west4-a POD_TPU=v5e-16 POD_CREATE_FLAGS=--spot create.sh

# shellcheck source=launch/pod.sh
source "$(dirname "$0")/pod.sh"
(($# == 0)) || refuse "$1: this script takes no arguments; see --help"
describe_pod
check_ssh_agent
request_state >/dev/null
slices_state >/dev/null
create_pod

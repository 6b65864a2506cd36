#!/bin/sh
# Runs at each start, and changes nothing that is already as it should be.
set -eu

migrate() {
    tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $1"
    $tool setup-schema -v 0.0
    $tool update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

case $1 in
schema)
    migrate temporal temporal
    migrate temporal_visibility visibility
    ;;
namespace) # Histories stay for ten years, or until `longshift prune`.
    temporal operator namespace describe --namespace default > /dev/null 2>&1 ||
        temporal operator namespace create --namespace default --retention 87600h
    ;;
esac

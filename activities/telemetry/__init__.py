"""OpenTelemetry traces and metrics. Until `export_of` finds a signal switched on, none of the SDK is imported."""

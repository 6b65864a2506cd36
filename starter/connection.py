"""Connecting to Temporal."""

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import GrpcCompression

from ..activities.telemetry.wiring import client_interceptors
from ..ontology.errors import LongshiftError
from .stack.stack import Stack


async def connect_temporal(stack: Stack) -> Client:
    """The local server or, by Temporal's standard variables and profiles, a cluster or Temporal Cloud."""
    address, options = stack.settings.temporal_address, ClientConnectConfig()
    try:
        if stack.uses_own_temporal:
            address = stack.temporal.address
        else:
            options = ClientConfig.load_client_connect_config()
        options["target_host"] = address = address or options.get("target_host", "")
        return await Client.connect(
            **options,
            data_converter=pydantic_data_converter,
            interceptors=client_interceptors(),
            grpc_compression=GrpcCompression.NONE if stack.uses_own_temporal else GrpcCompression.GZIP,
        )
    except (RuntimeError, ValueError, OSError) as error:
        raise LongshiftError(f"Cannot connect to Temporal at {address}: {str(error)[:300]}") from None

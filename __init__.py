"""Durable teams of LLM agents on Temporal."""

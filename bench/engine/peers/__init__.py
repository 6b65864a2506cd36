"""The peers. Each module is a program that runs in their own environment, where Longshift is not installed."""

"""Prefect tasks around plain functions."""

"""Callisto's code location with each step of the refresh, and each shard, in a pod of its own."""

from dagster_k8s import k8s_job_executor

from callisto_dagster.defs.build import build_definitions

defs = build_definitions(executor=k8s_job_executor)

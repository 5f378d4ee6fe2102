"""Runs the jobs from Airflow. It needs the `airflow` extra, and importing it starts no Spark."""

from partitioners.airflow.tera_operator import TeraOperator

__all__ = ["TeraOperator"]

"""python mirror_dlt.py URL BACKEND: the `mirror` job as a dlt user would write it."""

import sys

import dlt
from dlt.sources.sql_database import sql_database

source = sql_database(sys.argv[1].replace("postgres:", "postgresql+psycopg2:"), backend=sys.argv[2], backend_kwargs=(
    {"conn": sys.argv[1].replace("postgres:", "postgresql:")} if sys.argv[2] == "connectorx" else None
))
for table in source.resources.values():
    table.apply_hints(incremental=dlt.sources.incremental("updated_at"), write_disposition="merge")
pipeline = dlt.pipeline(
    "bench", pipelines_dir="dlt", destination=dlt.destinations.duckdb("warehouse.duckdb"), dataset_name="app"
)
pipeline.run(source)

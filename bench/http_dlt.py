"""python http_dlt.py URL: the `http` job as a dlt user would write it."""

import sys

import dlt
from dlt.sources.rest_api import rest_api_source

tickets = {
    "name": "tickets",
    "primary_key": "id",
    "write_disposition": "merge",
    "endpoint": {
        "path": "tickets",
        "data_selector": "data",
        "paginator": {"type": "json_link", "next_url_path": "links.next"},
        "incremental": {"cursor_path": "updated_at", "start_param": "updated_since"},
    },
}
pipeline = dlt.pipeline(
    "bench", pipelines_dir="dlt", destination=dlt.destinations.duckdb("warehouse.duckdb"), dataset_name="api"
)
pipeline.run(rest_api_source({"client": {"base_url": sys.argv[1]}, "resources": [tickets]}))

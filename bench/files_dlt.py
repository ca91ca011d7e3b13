"""python files_dlt.py FILE_OR_GLOB: a load of the `peers` job, tuned as dlt's manual advises."""

import os
import sys

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb, read_jsonl


def main(path):
    folder, pattern = os.path.split(path)
    files = filesystem(bucket_url=folder, file_glob=pattern)
    # Workers share a load only if it is cut into several files.
    os.environ["NORMALIZE__WORKERS"] = str(os.cpu_count())
    os.environ["DATA_WRITER__BUFFER_MAX_ITEMS"] = "25000"
    if pattern.endswith(".csv"):
        # Arrow batches skip the row-by-row normalizer.
        rows = files | read_csv_duckdb(chunk_size=100_000, use_pyarrow=True)
    else:
        os.environ["SOURCES__DATA_WRITER__FILE_MAX_ITEMS"] = "25000"
        rows = files | read_jsonl()
    pipeline = dlt.pipeline(
        "bench", pipelines_dir="dlt", destination=dlt.destinations.duckdb("warehouse.duckdb"), dataset_name="s"
    )
    pipeline.run(rows.with_name("t"), write_disposition="replace", loader_file_format="parquet")


if __name__ == "__main__":
    main(sys.argv[1])

"""make-tpc.py tpch|tpcds SCALE FOLDER: the benchmark's tables as Parquet, and its queries, from DuckDB's own extensions."""
import importlib, pathlib, sys
import duckdb

name, scale, folder = sys.argv[1], float(sys.argv[2]), pathlib.Path(sys.argv[3])
package = pathlib.Path(importlib.import_module(f"duckdb_extension_{name}").__path__[0])
(folder / "queries").mkdir(parents=True)
database = duckdb.connect(str(folder / "made.duckdb"))
database.load_extension(str(next(package.rglob("*.duckdb_extension"))))
database.execute(f"call {'dbgen' if name == 'tpch' else 'dsdgen'}(sf = {scale})")
for (table,) in database.execute("show tables").fetchall():
    database.table(table).write_parquet(str(folder / f"{table}.parquet"))
for number, query in database.execute(f"from {name}_queries()").fetchall():
    (folder / "queries" / f"q{number:02}.sql").write_text(query)
database.close()
(folder / "made.duckdb").unlink()

"""inputs/column.yaml as a daft projection, with daft's own JSON writer: python template_daft.py INPUT FOLDER"""
import sys

import daft
from daft import col, lit

# daft 0.6 misreads its own type hints on Python 3.14, and would refuse every call.
daft.api_annotations.type_check_function = lambda *args, **kwargs: None


def struct(**fields):
    return daft.struct(*(value.alias(name) for name, value in fields.items()))


source, folder = sys.argv[1:]
# daft cannot put a literal in a struct, so these are first added as columns, as Atlan's transformer does.
constants = {"connection": lit("default/postgres/1700000000"), "parent_type": lit("Table")}
connection = col("connection")
table = connection + "/" + col("table_catalog") + "/" + col("table_schema") + "/" + col("table_name")

daft.read_json(source).with_columns(constants).select(
    lit("Column").alias("typeName"),
    lit("ACTIVE").alias("status"),
    struct(
        name=col("column_name"),
        qualifiedName=table + "/" + col("column_name"),
        connectionQualifiedName=connection,
        databaseName=col("table_catalog"),
        schemaName=col("table_schema"),
        tableName=col("table_name"),
        dataType=daft.sql_expr("upper(data_type)"),
        order=col("ordinal_position"),
        isNullable=col("is_nullable") == "YES",
        maxLength=col("character_maximum_length"),
        precision=col("numeric_precision"),
        numericScale=col("numeric_scale"),
        defaultValue=col("column_default"),
        table=struct(typeName=col("parent_type"), uniqueAttributes=struct(qualifiedName=table)),
    ).alias("attributes"),
    struct(
        type_name=col("udt_name"), is_identity=col("is_identity"), is_generated=col("is_generated")
    ).alias("customAttributes"),
).write_json(folder)

"""Reading tables as people and spreadsheets save them: CSV, TSV, Excel and Parquet."""

from ranvier.data.table_format import Format
from ranvier.data.tables.columns import Column, Schema
from ranvier.data.tables.reading import TableReader, TypedTable, read_table

__all__ = ["Column", "Format", "Schema", "TableReader", "TypedTable", "read_table"]

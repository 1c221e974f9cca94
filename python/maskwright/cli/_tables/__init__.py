"""CSV, TSV, Excel and Parquet files, in and out. Each is streamed by its library."""

from .reading import Table, open_table, table_suffix
from .writing import check_writable, write_table

__all__ = ["Table", "check_writable", "open_table", "table_suffix", "write_table"]

"""Builds a SQL grammar from a database's own tables, so that every answer is a query that runs."""

import sqlite3

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import maskwright as mw
from maskwright.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TABLES = """\
CREATE TABLE employees (name TEXT, department TEXT, salary INTEGER);
CREATE TABLE offices (city TEXT, desks INTEGER);"""

database = sqlite3.connect(":memory:")
database.executescript(TABLES)
database.executemany(
    "INSERT INTO employees VALUES (?, ?, ?)",
    [("Ada", "research", 72000), ("Bo", "sales", 41000), ("Cy", "research", 55000)],
)

# One set of rules for each table, so that a query can name only that table's columns.
tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
rules = [
    f'start: "SELECT " ({" | ".join(tables)}) (" LIMIT " NUMBER)? ";"',
    "NUMBER: /[0-9]{1,9}/",
    "STRING: /'[A-Za-z ]{0,30}'/",
    'COMPARISON: "=" | "<>" | "<" | "<=" | ">" | ">="',
]
for table in tables:
    columns = [f'"{row[1]}"' for row in database.execute(f"PRAGMA table_info({table})")]
    rules += [
        f'{table}: ("*" | "COUNT(*)" | {table}_column (", " {table}_column)*) " FROM {table}"'
        f' (" WHERE " {table}_test ((" AND " | " OR ") {table}_test)*)?'
        f' (" ORDER BY " {table}_column (" ASC" | " DESC")?)?',
        f'{table}_test: {table}_column " " COMPARISON " " (NUMBER | STRING)',
        f"{table}_column: {' | '.join(columns)}",
    ]
grammar = mw.Grammar.lark("\n".join(rules))

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
prompt = f"{TABLES}\nWrite a SQL query for the names of employees whose salary is above 50000."
query = generate(model, tokenizer, prompt, grammar, max_tokens=40)
print(query)
print(database.execute(query).fetchall())

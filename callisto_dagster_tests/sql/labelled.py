"""Reads cases/labelled/*.txt into the scorer's format; as a script, prints them as JSON lines.

    == name dialect [via=scratch,tables]
    SQL
    -> target: column < table.source ?table.condition ~table.either; column < ...
    if target: table.column ...

`?` marks a source that chooses (it must be INDIRECT, and may be DIRECT), `~` one that is neither
required nor wrong. The target `-` is a bare SELECT, and `+` stands for a space in a name.
"""

import json
import re
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "cases" / "labelled"
TABLES = {
    "src.orders": "order_id int, customer_id int, status varchar, amount decimal, tax decimal,"
    " ordered_at timestamp, coupon varchar",
    "src.customers": "customer_id int, full_name varchar, email varchar, country varchar,"
    " signup_at timestamp",
    "src.items": "order_id int, sku varchar, qty int, unit_price decimal",
    "src.refunds": "refund_id int, order_id int, refunded decimal, reason varchar",
    "src.old_orders": "amount decimal, order_id int, channel varchar",
    "src.events": "event_id int, customer_id int, payload variant, seen_at timestamp",
    "src.goals": "region varchar, q1 decimal, q2 decimal, q3 decimal",
    "src.staff": "staff_id int, boss_id int, staff_name varchar, salary decimal",
    "src.baskets": "basket_id int, skus array<string>, owner_id int, attrs map<string,string>",
    "src.visits": "visit_id int, device struct<os string; model string>,"
    " hits array<struct<page string; ms int; tags array<string>>>, started date",
    "src.sheet": "Order+Ref int, Net+Value decimal, note varchar",
    "src.flag_feed": "why varchar, ref int",
    "mart.sales": "sale_id int, buyer int, gross decimal, sold_on date",
    "mart.buyers": "buyer_id int, label varchar, contact varchar, spend decimal",
    "mart.flags": "ref int, why varchar",
}
WITHOUT_SCHEMAS = ("mysql", "hive")


def schema_of(sql, prefix):
    def columns(text):
        pairs = (column.split(" ", 1) for column in text.split(", "))
        return {name.replace("+", " "): kind.replace(";", ",") for name, kind in pairs}

    return {
        prefix + table: columns(text) for table, text in TABLES.items() if table.split(".")[1] in sql.lower()
    }


def source(word):
    table, column = word.lstrip("?~").replace("+", " ").rsplit(".", 1)
    return [next((name for name in TABLES if name.endswith(f".{table}")), table), column]


def case_of(block, suite):
    header, *lines = block.strip().splitlines()
    name, dialect, *via = header.split()
    labels = [line for line in lines if re.match(r"(->|if) \S+:", line)]
    sql = "\n".join(line for line in lines if line not in labels)
    expected, tolerated, indirect = [], [], []
    for line in labels:
        target, text = line[3:].split(": ", 1)
        target = None if target == "-" else target
        if line.startswith("if"):
            indirect += [(*source(word), target) for word in text.split()]
            continue
        for column, words in (part.split("<") for part in text.split(";") if part.strip()):
            for word in words.split():
                edge = [*source(word), target, column.strip().replace("+", " ")]
                (tolerated if word[0] in "?~" else expected).append(edge)
                if word[0] == "?":
                    indirect.append((*source(word), target))
    flat = dialect in WITHOUT_SCHEMAS
    return {
        "id": f"{suite}/{name}",
        "suite": suite,
        "dialect": dialect,
        "sql": sql,
        "schema": schema_of(sql, "" if flat else "shop."),
        "default_db": "src" if flat else "shop",
        "default_schema": None if flat else "src",
        "expected": expected,
        "expected_indirect": list(dict.fromkeys(indirect)),
        "tolerated": tolerated,
        "via": via[0].removeprefix("via=").split(",") if via else [],
    }


def cases(suite="*"):
    return [
        case_of(block, path.stem)
        for path in sorted(FOLDER.glob(f"{suite}.txt"))
        for block in re.split(r"^== ", path.read_text(), flags=re.MULTILINE)[1:]
    ]


if __name__ == "__main__":
    for case in cases(*sys.argv[1:]):
        print(json.dumps(case))

"""Arguments for each registered question, which the demo's store can answer."""

from callisto_dagster.services.questions.registry import questions

EXAMPLES = {
    "compare": {"job": "orders_ingest", "pr": 42},
    "cost_changes": {"job": "customer_features"},
    "coverage": {},
    "freshness": {"name": "revenue_daily"},
    "history": {"job": "orders_ingest"},
    "owned_by": {"owner": "finance"},
    "owner": {"name": "orders_ingest", "job": True},
    "pull_request": {"number": 42},
    "regressions": {"job": "customer_features", "limit": 1},
    "report": {"repository": "acme/pipelines", "number": 42},
    "reports": {"limit": 1},
    "route": {"source": "stg_orders.amount", "target": "finance_weekly"},
    "search": {"text": "revenue daily", "limit": 3},
    "show": {"name": "orders_ingest", "job": True},
    "tagged": {"tag": "pii"},
    "trace": {"name": "stg_orders", "column": "amount", "direct": True, "as_of": "2999-01-01"},
    "unused": {"days": 7, "name": "orders_by_country"},
    "what_if": {"action": "rename", "name": "stg_orders", "column": "amount", "to": "total"},
    "why": {"name": "finance_weekly", "at": "2999-01-01"},
    "working_tree_impact": {"repo": "repo"},
    "working_tree_fix": {"repo": "repo"},
}


def command_arguments(name):
    arguments = []
    for parameter in questions()[name].parameters():
        if (value := EXAMPLES[name].get(parameter.name)) is not None:
            arguments += [] if parameter.positional else [f"--{parameter.name.replace('_', '-')}"]
            arguments += [] if value is True else [str(value)]
    return arguments


def tool_arguments(name):
    kind = questions()[name]
    spelling = dict(zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True))
    return {spelling[parameter]: value for parameter, value in EXAMPLES[name].items()}

MODEL (name shop.templated);

JINJA_QUERY_BEGIN;
SELECT {{ initial('buyer') }} AS initial{% for one in var('states') %}, status = '{{ one }}' AS is_{{ one }}{% endfor %}
FROM raw.orders
WHERE cents > {{ var('floor') }} AND '{{ gateway() }}' = 'local'
JINJA_END;

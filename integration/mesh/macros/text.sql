{% macro initial(column) %}UPPER(LEFT({{ column }}, 1)){% endmacro %}

"""The one way of finding an object's fields in a table's row or a JSON object."""

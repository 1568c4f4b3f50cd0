"""Finds the header, and the column of each role, in a table that needs only one column."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from relgraph.pipeline.readers.formats.table import Header
from relgraph.pipeline.readers.rows import BadFile, quote_value

_MAX_LISTED_COLUMNS = 30


class ColumnRoles(NamedTuple):
    required_role: str
    # The columns that match each role. A role with an empty list was named by the user and is absent.
    group_columns: Callable[[tuple[str, ...]], Mapping[str, Sequence[str]]]
    # Ends an error message. It may hold {role}.
    advice: str
    # A table with one column and no header is a list of values of `required_role`.
    allows_no_header: bool = False


class MissingColumn(BadFile):
    """No column has the required role."""


def assign_roles(
    names: tuple[str, ...], roles: ColumnRoles, line: int, *, allow_absent: bool = False
) -> dict[str, str]:
    """The column of each role."""
    found = {roles.required_role: (), **roles.group_columns(names)}
    for role, columns in found.items():
        if len(columns) > 1 or not (columns or allow_absent):
            cause = "more than one column could be" if columns else "no column is"
            listed = ", ".join(map(quote_value, columns or names[:_MAX_LISTED_COLUMNS])) or "none"
            error_class = MissingColumn if role == roles.required_role and not columns else BadFile
            raise error_class(line, f"{cause} the {role} (found {listed}); {roles.advice.format(role=role)}")
    return {role: columns[0] for role, columns in found.items() if columns}


def measure_width(header: Header) -> int:
    """The number of cells, without empty ones at the end."""
    return max((index for index, name in enumerate(header.names, 1) if name), default=0)


def choose_header(candidates: Iterable[Header], roles: ColumnRoles) -> Header | None:
    """The first candidate with the most roles. Without one, the widest, so that an error can list its cells.

    None if no candidate has any text, or if the table is a list without a header.
    """
    cell_counts = {header: sum(map(bool, header.names)) for header in candidates}
    widths = {(header.line, header.delimiter): measure_width(header) for header in cell_counts}

    def count_roles(header: Header) -> int:
        found = roles.group_columns(header.names)
        role_count = sum(map(bool, found.values())) if found.get(roles.required_role) else 0
        # Below an equally wide line, a cell such as "text" is a value.
        is_row = widths.get((header.line - 1, header.delimiter), 0) >= max(measure_width(header), 2)
        return 0 if role_count == 1 and is_row else role_count

    # Names are compared without punctuation, so ",text" also matches as one cell.
    if matches := list(filter(count_roles, cell_counts)):
        return max(matches, key=lambda header: (count_roles(header), -header.line, len(header.names)))
    max_cell_count = max(cell_counts.values(), default=0)
    if max_cell_count <= roles.allows_no_header:
        return None
    # Commas in prose make later lines wide, so a delimited file offers only its first line.
    first_line = min(header.line for header, count in cell_counts.items() if count)
    offered = [
        header
        for header in cell_counts
        if header.line == first_line or not header.delimiter or roles.allows_no_header
    ]
    return max(offered, key=cell_counts.__getitem__)

"""Workbooks (.xlsx, .xls and .ods) whose sheets are tables with a header."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from relgraph.pipeline.readers.files import open_bytes
from relgraph.pipeline.readers.formats import table
from relgraph.pipeline.readers.formats.flat import (
    assign_columns,
    build_flat_example,
    group_columns_by_role,
    has_entity_columns,
)
from relgraph.pipeline.readers.limits import MAX_SHEET_CELLS
from relgraph.pipeline.readers.options import ReadOptions
from relgraph.pipeline.readers.rows import BadFile, BadRecord, Notes, Row, quote_value
from relgraph.pipeline.readers.spans import TAG
from relgraph.pipeline.readers.split_names import find_split_in_name
from relgraph.schemas.records import Example

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})


class FormulaError(str):
    """A cell such as #N/A."""


class Sheet(NamedTuple):
    name: str
    rows: list[list[str]]
    is_visible: bool


def read_rows(path: str, options: ReadOptions) -> Iterator[Row]:
    sheets = read_sheets(path)
    headers = {sheet.name: header for sheet in sheets if (header := _find_header(sheet, options))}
    if not headers:
        raise BadFile(0, f"no visible sheet is a table of relations: {table.NO_HEADER}")
    if len(headers) > 1 and not all(map(find_split_in_name, headers)):
        raise BadFile(
            0,
            f"the sheets {quote_value(list(headers))} all hold data; name them train, dev and test, "
            "or hide all but one",
        )
    unread_names = [sheet.name for sheet in sheets if sheet.name not in headers and any(map(any, sheet.rows))]
    note = (
        f"workbook with hidden sheets or sheets that are not data: did not read {quote_value(unread_names)}"
    )
    for sheet in sheets:
        if (header := headers.get(sheet.name)) is None:
            continue
        names = table.get_column_names(header, options, has_tags=True)
        split = find_split_in_name(sheet.name)
        for number, cells in enumerate(sheet.rows[header.line :], header.line + 1):
            if "".join(cells).strip() and (record := table.build_record(header, names, cells)):
                if split and not any(name.lower() == "split" for name in record):
                    record["split"] = split
                unread_note, unread_names = note if unread_names else None, []
                yield Row(number, "", partial(_build_example, record, sheet.name, unread_note, options))


def _build_example(
    record: dict[str, str], sheet_name: str, note: str | None, options: ReadOptions, notes: Notes
) -> Example:
    if note:
        notes[note] = 1
    try:
        for role, name in assign_columns(tuple(record), options.columns).items():
            if isinstance(record[name], FormulaError):
                raise BadRecord(f"the {role} is the formula error {record[name]}")
        return build_flat_example(record, options, notes)
    except BadRecord as error:
        error.args = (f"{error} (sheet {sheet_name!r})",)
        raise


def _find_header(sheet: Sheet, options: ReadOptions) -> table.Header | None:
    candidates = (
        table.Header(number, "", tuple(map(str.strip, cells)))
        for number, cells in enumerate(sheet.rows[: table.MAX_TITLE_LINES], 1)
    )
    header = table.select_header(candidates, options) if sheet.is_visible else None
    is_table = header and (
        has_entity_columns(group_columns_by_role(header.names, options.columns))
        or any(TAG.search(cell) for cells in sheet.rows for cell in cells)
    )
    return header if is_table else None


def read_sheets(path: str) -> list[Sheet]:
    import python_calamine as calamine

    def format_cell(value: Any) -> str:
        """As a CSV export writes it."""
        if isinstance(value, calamine.CellError):
            return FormulaError(value.value)
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        workbook, sheets = calamine.CalamineWorkbook.from_filelike(content), []
        for metadata in workbook.sheets_metadata:
            if metadata.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                last_row, last_column = sheet.end or (0, 0)
                if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
                    raise BadFile(
                        0, f"the sheet {sheet.name!r} spans more than the limit of {MAX_SHEET_CELLS:,} cells"
                    )
                rows = [
                    list(map(format_cell, row))
                    for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
                ]
                sheets.append(Sheet(sheet.name, rows, metadata.visible == calamine.SheetVisibleEnum.Visible))
        return sheets
    except (calamine.CalamineError, OSError) as error:
        raise BadFile(0, f"not readable as a workbook ({error}); unpack it if it is an archive") from None

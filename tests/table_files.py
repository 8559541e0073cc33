"""Small files in memory, for the tests of the readers."""

import io
import zipfile

import openpyxl
import pandas as pd

import gpuevo

CLEAN = pd.DataFrame({"n": [1, 2, 3], "price": [1234.5, None, -0.25], "town": ["Köln", "São Paulo", None]})
TEXT = "n,price,town\n1,1234.5,Köln\n2,,São Paulo\n3,-0.25,\n"


def read(content, **options):
    return gpuevo.read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def column(*cells, name="x", **options):
    """The values of a column of quoted cells, beside one that says nothing of decimal marks."""
    values = read(f"{name},n\n" + "".join(f'"{cell}",1\n' for cell in cells), **options)[name]
    return [None if pd.isna(value) else value for value in values.tolist()]


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()

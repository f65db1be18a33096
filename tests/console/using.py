"""What a person does in the console, and what they see."""

import csv
import re

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"^{name}( Ctrl ↵| Esc)?$"))


def run(page, sql, keys="Control+Enter"):
    page.get_by_role("textbox", name="SQL").fill(sql)
    page.keyboard.press(keys)


def expect_cells(page, *rows):
    expect(page.locator(".grid td")).to_have_text([str(cell) for row in rows for cell in row])


def downloaded(page, name="Download CSV"):
    with page.expect_download() as download:
        button(page, name).click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))

// Filling tables, and copying or saving them with one value a cell.

/**
 * Replace a table's rows, and its header if one is given. A cell is text, or as in Python's `Cell` it is
 * {text, detail, values}. The first cell of a row names it.
 */
function fillTable(table, { header, rows }) {
  const rowOf = (cells, scopeAt) => {
    const row = document.createElement("tr");
    for (const [at, given] of cells.entries()) {
      const { text, detail, values } = typeof given === "object" ? given : { text: given };
      const cell = row.appendChild(document.createElement(scopeAt(at) ? "th" : "td"));
      if (scopeAt(at)) cell.scope = scopeAt(at);
      if (values) cell.dataset.values = JSON.stringify(values);
      cell.append(text);
      if (detail) cell.append(" ", Object.assign(document.createElement("small"), { textContent: detail }));
    }
    return row;
  };
  if (header) table.createTHead().replaceChildren(rowOf(header, () => "col"));
  table.tBodies[0].replaceChildren(...rows.map((cells) => rowOf(cells, (at) => (at ? "" : "row"))));
  // As `Table.least_letters`, from which the style sheet sizes the type.
  const widths = [];
  for (const row of table.rows) {
    for (const [at, cell] of [...row.cells].entries()) {
      widths[at] = Math.max(widths[at] ?? 0, ...cell.textContent.split(" ").map((word) => word.length));
    }
  }
  table.style.setProperty("--letters", widths.reduce((sum, width) => sum + width + 2, 1));
}

/** A cell's values, by what each adds to its column's name. */
function valuesOfCell(cell) {
  if (cell.dataset.values) return JSON.parse(cell.dataset.values);
  const [text, note] = [cell.firstChild?.textContent ?? "", cell.querySelector("small")?.textContent];
  return note ? { "": text, note } : text ? { "": text } : {};
}

/** A table as rows of single values. A column whose cells hold several becomes several. */
function valuesOfTable(table) {
  const rows = [...table.tBodies[0].rows].map((row) => [...row.cells].map(valuesOfCell));
  const header = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent);
  const columns = (rows[0] ?? header).flatMap((_, at) => {
    const parts = new Set(rows.flatMap((row) => Object.keys(row[at])));
    return (parts.size ? [...parts] : [""]).map((part) => [at, part]);
  });
  const names = columns.map(([at, part]) => [header[at], part].filter(Boolean).join(", "));
  const body = rows.map((row) => columns.map(([at, part]) => plainNumber(String(row[at][part] ?? ""))));
  return header.length ? [names, ...body] : body;
}

/** A number as the page sets it, such as −1,234.5, in the form that a program reads. */
function plainNumber(text) {
  if (text === "–") return "";
  const isNumber = /^[+−]?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?(e[+−-]\d+)?%?$/.test(text);
  return isNumber ? text.replace(/[+,](?<!e\+)/g, "").replaceAll("−", "-") : text;
}

/** The twin of `as_csv`: text that a spreadsheet would run gets a leading apostrophe. */
function delimited(rows, separator) {
  const [formula, harmless] = [new RegExp(SYNTAX.formula), new RegExp(SYNTAX.harmless)];
  const cell = (text) => {
    const guarded = formula.test(text) && !harmless.test(text) ? `'${text}` : text;
    return /[",;\t\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
  };
  return rows.map((row) => `${row.map(cell).join(separator)}\n`).join("");
}

function saveRows(rows, title) {
  // Without the byte-order mark, Excel takes UTF-8 for a local code page.
  const file = new Blob(["\ufeff", delimited(rows, ",")], { type: "text/csv" });
  const name = title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 80) ?? "table";
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.csv` }).click();
}

/** With tabs, which a spreadsheet pastes into cells. Unlike navigator.clipboard, this works over plain HTTP. */
function copyRows(rows) {
  const give = (event) => {
    event.clipboardData.setData("text/plain", delimited(rows, "\t"));
    event.preventDefault();
  };
  document.addEventListener("copy", give);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", give);
  return copied;
}

// A table that shows only some of its rows has `allValues`, which gives every one.
document.addEventListener("click", ({ target: button }) => {
  if (!button.dataset.export) return;
  const table = button.closest(".rows").querySelector("table");
  const rows = table.allValues?.() ?? valuesOfTable(table);
  if (button.dataset.export === "save") return saveRows(rows, button.parentNode.dataset.title);
  button.textContent = copyRows(rows) ? "Copied" : "Could not copy";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

// Paper has no way to unfold a table.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});

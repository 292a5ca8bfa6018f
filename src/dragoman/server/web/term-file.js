// The terms in a CSV or TSV file, as people and spreadsheets save it.

const MOST_BYTES = 1_000_000;
const TITLE_ROWS = 10;
const SEPARATORS = ["\t", ";", ",", "|"];
const HEADINGS = {
  source: ["source", "src", "original", "term"],
  target: ["target", "tgt", "trg", "translation"],
};

/** The file's `pairs`, and the numbers of the rows that it `skipped` for holding no pair. */
export async function readTerms(file, languages) {
  if (file.size > MOST_BYTES) throw new Error(`It is larger than ${MOST_BYTES / 1e6} MB.`);
  const text = await new Promise((resolve, reject) => {
    const reader = new FileReader(); // unlike file.text(), it heeds the byte order mark of UTF-16
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file, "utf-8");
  });
  if (/[\0\ufffd]/.test(text)) throw new Error("It is not text in UTF-8. Save it as CSV UTF-8.");
  return parseTerms(text.normalize(), languages);
}

export function parseTerms(text, languages) {
  const declared = /^"?sep=(.)"?[,;]*$/im.exec(text.slice(0, 20)); // Excel's way to name the separator
  const separators = SEPARATORS.filter((separator) => !declared || separator === declared[1]);
  const tables = separators.map((separator) => rowsOf(text, separator).slice(declared ? 1 : 0));
  const all = highest(tables, (rows) => rows.filter(({ cells }) => cells.length > 1).length) ?? [];

  const names = ["source", "target"].map((side) => headings(side, languages[side]));
  const columnsOf = ({ cells }) => names.map((known) => cells.findIndex((cell) => known.has(heading(cell))));
  const header = all.slice(0, TITLE_ROWS).findIndex((row) => isTwo(columnsOf(row)));
  const columns = header < 0 ? [0, 1] : columnsOf(all[header]);
  const rows = all.slice(header + 1);

  // A row with more cells than the others has an unquoted separator in a term, and would be read shifted.
  const widths = Map.groupBy(rows, ({ cells }) => Math.max(cells.length, 2));
  const width = all[header]?.cells.length ?? highest([...widths.keys()].sort(), (width) => widths.get(width).length);
  const holdsPair = ({ cells }) => columns.every((column) => cells[column]) && !cells.slice(width).some(Boolean);
  const pairs = rows.filter(holdsPair).map(({ cells }) => columns.map((column) => cells[column]));
  if (pairs.length === 0) {
    throw new Error("Each row needs a term and its translation, with a comma, a semicolon or a tab between them.");
  }
  return { pairs, skipped: rows.filter((row) => !holdsPair(row)).map(({ number }) => number) };
}

/** The rows that hold anything. A quote is an ordinary character unless it encloses a whole cell. */
function rowsOf(text, separator) {
  const ends = `${separator}\r\n`;
  const cell = new RegExp(`(?: *"((?:[^"]|""){0,1000})" *|([^${ends}]*))(\r\n|[${ends}]|$)`, "gy");
  const rows = [{ number: 1, cells: [] }];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    rows.at(-1).cells.push((quoted?.replaceAll('""', '"') ?? plain).replace(/\s+/g, " ").trim());
    if (end !== separator) rows.push({ number: rows.length + 1, cells: [] });
  }
  return rows.filter(({ cells }) => cells.some(Boolean));
}

/** What may stand over a column: its role, or its language by code or by name. */
function headings(side, code) {
  const names = [...HEADINGS[side], code];
  try {
    const { language } = new Intl.Locale(code);
    for (const reader of ["en", code, navigator.language]) {
      names.push(new Intl.DisplayNames(reader, { type: "language" }).of(language));
    }
  } catch {
    // A model may name its languages as it likes.
  }
  return new Set(names.map(heading));
}

/** "Source term", "en-US" and "English (UK)" without what qualifies them. */
const heading = (cell) => cell.toLowerCase().replace(/[ _]?(?<=.)(term|text)s?$|[-_][a-z]{2}$| \(.{1,40}\)$/, "");

const isTwo = ([first, second]) => first >= 0 && second >= 0 && first !== second;

/** The first of the items that score highest. */
function highest(items, score) {
  const scores = items.map(score);
  return items[scores.indexOf(Math.max(...scores))];
}

// The pickers for the encoding of a file that is not in UTF-8 and does not announce its own.

import { el, fill } from "./dom.js";

const ENCODINGS = [
  ["", "UTF-8, or as the file says"],
  ["cp1252", "Western (Windows-1252)"],
  ["mac_roman", "Western (Mac)"],
  ["cp1250", "Central European (Windows-1250)"],
  ["iso8859-2", "Central European (ISO 8859-2)"],
  ["cp1257", "Baltic (Windows-1257)"],
  ["cp1251", "Cyrillic (Windows-1251)"],
  ["koi8-r", "Cyrillic (KOI8-R)"],
  ["cp1253", "Greek (Windows-1253)"],
  ["cp1254", "Turkish (Windows-1254)"],
  ["cp1255", "Hebrew (Windows-1255)"],
  ["cp1256", "Arabic (Windows-1256)"],
  ["cp874", "Thai (Windows-874)"],
  ["cp1258", "Vietnamese (Windows-1258)"],
  ["gb18030", "Chinese (GB 18030)"],
  ["cp950", "Chinese (Big5)"],
  ["cp932", "Japanese (Shift JIS)"],
  ["euc-jp", "Japanese (EUC-JP)"],
  ["cp949", "Korean (EUC-KR)"],
  ["utf-16-le", "UTF-16 LE"],
  ["utf-16-be", "UTF-16 BE"],
];

export function offerEncodings(picker) {
  fill(
    picker,
    ENCODINGS.map(([value, name]) => el("option", { value }, name)),
  );
}

/** A choice serves once. Left standing, it would garble the next file in UTF-8, and nothing could tell. */
export function takeEncoding(picker) {
  const { value } = picker;
  picker.value = "";
  return value;
}

/** The server names its field, for which the page has a picker. */
export const withPicker = (message) =>
  message.replace(/name its encoding with the field encoding( \([^)]*\))?/, "pick its encoding here and try again");

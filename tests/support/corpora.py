"""Small corpora, written in each format."""

import csv
import io
import json

import openpyxl
import polib
from hypothesis import settings

from dragoman.training.corpora import hold_out

PAIRS = [
    ("Good morning.", "Guten Morgen."),
    ("Yes, please; thanks.", "Ja, bitte; danke."),
    ('She said "go".', 'Sie sagte "geh".'),
    ("The door is green.", "Die Tür ist grün."),
]
REVERSED = [(target, source) for source, target in PAIRS]
UNITS = [("Good morning.", "Guten Morgen."), ('Salt & "pepper" <3', "Salz & „Pfeffer“ <3"), ("A door.", "Eine Tür.")]
REVERSED_UNITS = [(target, source) for source, target in UNITS]
ANIMALS = [("cat", "Katze"), ("owl", "Eule")]
QUICK = settings(max_examples=40, deadline=None, derandomize=True)


def tmx(units, header='srclang="en-US"'):
    """Each unit maps languages to markup."""
    body = "".join(
        "<tu>" + "".join(f'<tuv xml:lang="{lang}"><seg>{text}</seg></tuv>' for lang, text in unit.items()) + "</tu>\n"
        for unit in units
    )
    return f'<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx version="1.4"><header {header}/><body>\n{body}</body></tmx>'


def xliff1(body, languages='source-language="en-US" target-language="DE"'):
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file {languages}><body>\n{body}</body></file></xliff>'
    )


def xliff2(body):
    namespace = "urn:oasis:names:tc:xliff:document:2.0"
    return f'<xliff xmlns="{namespace}" srcLang="en-US" trgLang="DE"><file>\n{body}</file></xliff>'


def sides(source, target):
    return f"<source>{source}</source><target>{target}</target>"


def po(pairs, header="Language: de", more=""):
    entries = "".join(f'msgid "{polib.escape(a)}"\nmsgstr "{polib.escape(b)}"\n\n' for a, b in pairs)
    return f'msgid ""\nmsgstr "{header}\\n"\n\n{entries}{more}'


def xlsx(hidden=(), **sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def sheet(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return out.getvalue()


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def pairs(corpus):
    return list(zip(corpus.sources, corpus.targets, strict=True))


def randomly_split(corpus, seed, fewest=0):
    held, dev = hold_out(corpus, seed, fewest)
    return corpus.part(sorted(set(range(len(corpus))) - set(held.tolist()))), corpus.part(dev)


def dropped(corpus):
    return {reason: list(lines) for reason, lines in corpus.dropped.items()}


def encoded(content):
    return content if isinstance(content, bytes) else content.encode()

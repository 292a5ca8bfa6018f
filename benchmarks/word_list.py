"""A model-labelled list of English words and patterns for their German translations: the key for placement."""

import re

_PATTERNS = """
dog hund(es?)?, dogs hunden?, cat katze, horse pferd, woman frau, women frauen, man mann(es)?, men männern?,
girl mädchen, child kind(es)?, children kindern?, baby baby, boy jungen?, family familie, group gruppe, worker arbeiter,
red rot(e[mnrs]?)?, blue blau(e[mnrs]?)?, green grün(e[mnrs]?)?, yellow gelb(e[mnrs]?)?, white weiß(e[mnrs]?)?,
black schwarz(e[mnrs]?)?, brown braun(e[mnrs]?)?, old alt(e[mnrs]?)?, small klein(e[mnrs]?)?, large groß(e[mnrs]?)?,
two zwei, three drei, four vier, shirt hemd|oberteil, hat hut, jacket jacke, dress kleid, pants hosen?, helmet helm,
glasses brille, hair haar(en?)?, street straße, beach strand, water wasser, snow schnee, grass gras, field feld,
building gebäude, table tisch, bench bank, wall wand|mauer, tree baum, park park, city stadt, window fenster,
ball ball, bike fahrrad, bicycle fahrrad, car auto, boat boot, guitar gitarre, camera kamera, book buch, sign schild,
air luft, background hintergrund, sitting sitz(t|en), standing steh(t|en), playing spiel(t|en), holding hält|halten,
jumping spring(t|en), sits sitzt, stands steht, plays spielt, holds hält, jumps springt, eating isst, reading liest
"""

TRANSLATIONS = {
    word: re.compile(pattern, re.IGNORECASE)
    for word, pattern in map(str.split, _PATTERNS.replace("\n", " ").split(","))
}

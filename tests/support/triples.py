"""Annotated blocks for the tests of the output formats."""

from relgraph.schemas.triples import AnnotatedBlock, Mention, Triple

AWKWARD_STRINGS = [
    'line\nbreak "quoted"',
    "carriage\rreturn\r\nand\ttab",
    "comma, semicolon; apostrophe' pipe|",
    'back\\slash \\n \\u0041\nends with \\"',
    "trailing backslash\\",
    "😀 东方明珠 שלום",
    "=1+1",
    " @SUM(A1)",
    "'=already escaped",
    "</script></text></title><img src=x onerror=\"document.title='injected'\">]]>&amp;",
    "{{ 1 }} <a b> %20 #?/ ^`",
    "next\x85line\u2028separator",
]


def build_block(text, entities, relations, document_id="document", start=0):
    """`entities` are (name, type), found in order in `text`. `relations` are (head index, label, tail index, score)."""
    mentions, position = [], 0
    for name, entity_type in entities:
        position = text.index(name, position)
        mentions.append(Mention(start + position, start + position + len(name), entity_type))
    fields = [
        (name, each.type, each.start, each.end) for (name, _), each in zip(entities, mentions, strict=True)
    ]
    triples = [
        Triple(document_id, *fields[head], label, *fields[tail], score, text)
        for head, label, tail, score in relations
    ]
    return AnnotatedBlock(document_id, start, text, mentions, triples)


def build_awkward_blocks(strings=AWKWARD_STRINGS):
    """Each string is a name, a type, a label, a document id and the start of a sentence."""
    return [
        build_block(
            f"{string} is in Paris", [(string, string), ("Paris", None)], [(0, string, 1, 1 / 3)], string
        )
        for string in strings
    ]

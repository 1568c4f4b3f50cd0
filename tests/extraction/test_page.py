import html
import json
import re
from itertools import combinations, count

import numpy as np
import pytest

from relgraph.extraction.writers.page.layout import compute_layout
from relgraph.extraction.writers.page.text_view import build_text_view
from relgraph.extraction.writers.registry import write_triples
from relgraph.schemas.errors import InputError
from relgraph.schemas.triples import AnnotatedBlock, Mention
from support.browser import dump_page_dom
from support.triples import build_awkward_blocks, build_block

FIRST_BLOCK = build_block(
    "😀 Acme Robotics, which has grown for many years without a change of address, "
    "is based near the University of Paris. ",
    [("Acme Robotics", "Org"), ("University of Paris", "Org"), ("Paris", "Loc")],
    [(0, "near", 1, 0.9), (1, "in", 2, 0.8), (2, "hosts", 0, 0.4)],
)
SECOND_BLOCK = build_block(
    "东方明珠 and ACME ROBOTICS are near the university of paris.",
    [("东方明珠", "Org"), ("ACME ROBOTICS", "Org"), ("university of paris", "Org")],
    [(1, "near", 2, 0.6), (0, "near", 2, 0.7)],
    start=len(FIRST_BLOCK.text),
)

# Reports what a reader sees, at two widths. Geometry comes from the browser, and not from the page's variables.
PROBE = """<script>
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const inspectArcs = () => findAll(".document").flatMap(container => {
  const origin = container.getBoundingClientRect(), spans = findAll(".text span", container);
  const textRects = spans.flatMap(span => [...span.getClientRects()]);
  const findSpanBelow = ({ x, y }) => spans.find(span => span.textContent && [...span.getClientRects()].some(
    rect => Math.abs(rect.top - origin.top - y) < 8 && x + origin.left >= rect.left && x + origin.left <= rect.right));
  return findAll(".relation", container).map(group => {
    const path = group.querySelector("path"), length = path.getTotalLength();
    const start = path.getPointAtLength(0), end = path.getPointAtLength(length);
    const points = Array.from({ length: 99 }, (_, index) => path.getPointAtLength(length * (index + 1) / 100));
    const crossesText = points.some(({ x, y }) => textRects.some(rect =>
      x + origin.left > rect.left && x + origin.left < rect.right &&
      y + origin.top > rect.top + 1 && y + origin.top < rect.bottom));
    return { head: findSpanBelow(start)?.textContent, tail: findSpanBelow(end)?.textContent,
      label: group.querySelector("text").textContent, changesLine: Math.abs(start.y - end.y) > 10, crossesText };
  });
});
const result = { texts: findAll(".text").map(text => text.textContent), arcs: [] };
for (const width of [1000, 340]) {
  document.body.style.width = `${width}px`;
  drawDocuments();
  result.arcs.push(inspectArcs());
}
const label = findAll(".document text")[0].getBoundingClientRect();
document.elementFromPoint(label.x + 5, label.y + 5).dispatchEvent(new MouseEvent("click", { bubbles: true }));
result.evidence = findAll(".evidence:not([hidden]) p").map(item => item.textContent);
result.selected = findAll("#graph .selected title").map(title => title.textContent);
Object.assign(document.getElementById("threshold"), { value: 0.7 }).dispatchEvent(new Event("input"));
result.unfiltered = findAll(".document .relation:not(.filtered) text").map(text => text.textContent);
document.body.dataset.result = JSON.stringify({ ...result, imageCount: document.images.length, title: document.title });
</script>"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("RELGRAPH_HOME", str(tmp_path / "home"))
    return tmp_path / "graph.html"


def test_page_in_browser(path):
    awkward_blocks = build_awkward_blocks()
    write_triples([FIRST_BLOCK, SECOND_BLOCK, *awkward_blocks], path)
    page = path.read_bytes().decode()
    assert "default-src 'none'" in page
    # The page's script must run under its own hash, and only the probe is added to the policy.
    page = page.replace("script-src ", "script-src 'nonce-probe' ")
    path.write_bytes((page + PROBE.replace("<script>", '<script nonce="probe">')).encode())
    result = json.loads(html.unescape(re.search('data-result="(.*?)"', dump_page_dom(path))[1]))

    assert (result["imageCount"], result["title"]) == (0, "Extracted triples")
    expected_texts = [FIRST_BLOCK.text + SECOND_BLOCK.text, *(block.text for block in awkward_blocks)]
    assert result["texts"] == [re.sub("\r\n?", "\n", text) for text in expected_texts]
    triples = FIRST_BLOCK.triples + SECOND_BLOCK.triples
    for arcs in result["arcs"]:
        assert not any(arc["crossesText"] for arc in arcs)
        for arc, triple in zip(arcs[: len(triples)], triples, strict=True):
            assert arc["label"] == triple.label
            assert arc["head"] in triple.head
            assert arc["tail"] in triple.tail
    assert result["arcs"][1][0]["changesLine"]
    assert result["selected"] == ["ACME ROBOTICS → near → University of Paris"]
    assert len(result["evidence"]) == 2
    assert (
        result["evidence"][0] == f"{FIRST_BLOCK.text} score 0.90 · document · head [2, 15) · tail [95, 114)"
    )
    assert result["unfiltered"] == ["near", "in", "near"]


def test_runs_cover_nested_and_crossing_mentions():
    mentions = [Mention(0, 6, "A"), Mention(0, 2, "B"), Mention(0, 2, None), Mention(4, 8, "C")]
    view = build_text_view([AnnotatedBlock("id", 0, "0123456789", mentions, [])])
    assert "".join(run.text for run in view.runs) == "0123456789"
    assert set(view.mentions) == set(mentions)
    for index, mention in enumerate(view.mentions):
        [first] = (number for number, run in enumerate(view.runs) if index in run.opened_mentions)
        [last] = (number for number, run in enumerate(view.runs) if index in run.closed_mentions)
        assert (
            "".join(run.text for run in view.runs[first : last + 1])
            == "0123456789"[mention.start : mention.end]
        )


@pytest.mark.parametrize("link_count", [20, 60, 200])
def test_layout_is_deterministic_and_has_no_overlap(link_count):
    generator = np.random.default_rng(link_count)
    sizes = generator.uniform((30, 18), (260, 30), size=(60, 2))
    links = [generator.choice(60, size=2, replace=False).tolist() for _ in range(link_count)]
    centres = compute_layout(sizes, links)
    assert np.array_equal(centres, compute_layout(sizes, links))
    assert (centres - sizes / 2).min() > -1e-6
    for first, second in combinations(range(60), 2):
        assert (abs(centres[first] - centres[second]) > (sizes[first] + sizes[second]) / 2).any()


@pytest.mark.parametrize(
    ("block", "limit", "expected_block_count"),
    [
        (FIRST_BLOCK, "500 triples", 167),
        (AnnotatedBlock("id", 0, "a" * 1000, [], []), "200,000 characters", 201),
        (AnnotatedBlock("id", 0, "", [], []), "1,000 documents", 1001),
    ],
    ids=["triples", "characters", "documents"],
)
def test_page_is_refused_at_first_block_past_limit(block, limit, expected_block_count, path):
    counter = count()
    with pytest.raises(InputError, match=rf"at most {limit}.*\.parquet"):
        write_triples((block for _ in zip(range(1100), counter, strict=False)), path)
    assert next(counter) == expected_block_count
    assert not path.exists()

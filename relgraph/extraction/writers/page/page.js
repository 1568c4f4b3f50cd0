// Draws highlights and arcs, which depend on where the browser wraps the text, and handles selection.
const LEVEL_HEIGHT = 17, GUTTER_WIDTH = 30, CORNER_RADIUS = 6;
const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const setAttributes = (element, values) => Object.entries(values).forEach(entry => element.setAttribute(...entry));

function readMentions(container) {
  const spans = selectAll(".text span", container);
  const mentions = selectAll(".entity", container).map(group => ({ group, padding: 2 }));
  spans.forEach(({ dataset }, spanIndex) => {
    dataset.opens?.split(" ").forEach(index => mentions[index].first = spanIndex);
    if (dataset.closes) mentions[dataset.closes].last = spanIndex;
  });
  // Inner mentions come later, so their padding is known when the outer one's is computed.
  for (let index = mentions.length - 1; index >= 0; index--) {
    const mention = mentions[index];
    mention.spans = spans.slice(mention.first, mention.last + 1);
    for (let inner = index + 1; mentions[inner]?.first <= mention.last; inner++)
      mention.padding = Math.max(mention.padding, Math.min(mentions[inner].padding + 2.5, 7));
  }
  return mentions;
}

// One box for each line that a mention occupies. Arcs attach to the first.
function measureMentions(container, mentions) {
  const origin = container.getBoundingClientRect();
  for (const mention of mentions) {
    mention.boxes = [];
    for (const rect of mention.spans.flatMap(span => [...span.getClientRects()])) {
      const y = (rect.top + rect.bottom) / 2 - origin.top, box = mention.boxes.at(-1);
      const left = rect.left - origin.left, right = rect.right - origin.left;
      if (box && y - box.y < 10) Object.assign(box, { left: Math.min(box.left, left), right: Math.max(box.right, right) });
      else mention.boxes.push({ left, right, y });
    }
    Object.assign(mention, mention.boxes[0], { x: (mention.boxes[0].left + mention.boxes[0].right) / 2 });
  }
}

// Gives each interval, shortest first, the lowest free level. Returns the number of levels.
function assignLevels(intervals) {
  const levels = [];
  for (const interval of intervals.sort((a, b) => a.end - a.start - (b.end - b.start))) {
    const { start, end, levelCount = 1 } = interval;
    const getOccupants = level => levels.slice(level, level + levelCount).flat();
    interval.level = 0;
    while (getOccupants(interval.level).some(other => other.end >= start && other.start <= end)) interval.level++;
    for (let offset = 0; offset < levelCount; offset++) (levels[interval.level + offset] ??= []).push(interval);
  }
  return levels.length;
}

// An arc has a horizontal segment above the line of each mention. Two lines are joined through a gutter.
function routeArcs(container, mentions) {
  const width = container.clientWidth, lines = [], gutters = [[], []];
  for (const mention of mentions) {
    if (!(mention.y - lines.at(-1)?.y < 10)) lines.push({ y: mention.y, first: mention, segments: [] });
    Object.assign(mention, { line: lines.at(-1), ports: [] });
  }
  const arcs = selectAll(".relation", container).map(group => {
    const head = mentions[group.dataset.head], tail = mentions[group.dataset.tail];
    const arc = { group, ends: [{ mention: head }, { mention: tail }], labelWidth: group.lastChild.getComputedTextLength() + 6 };
    if (head.line !== tail.line) {
      arc.lane = { side: +(head.x + tail.x > width), start: Math.min(head.y, tail.y), end: Math.max(head.y, tail.y) };
      gutters[arc.lane.side].push(arc.lane);
    }
    arc.ends.forEach((end, index) => {
      end.target = arc.lane ? arc.lane.side * width : [tail, head][index].x;
      end.mention.ports.push(end);
    });
    return arc;
  });
  for (const { ports, x, left, right } of mentions) {
    // Longer arcs attach nearer to the middle, so that a mention's arcs do not cross each other.
    ports.sort((a, b) => (a.target > x) - (b.target > x) || b.target - a.target);
    ports.forEach((end, index) => end.x = x + (index - (ports.length - 1) / 2) * Math.min(12, (right - left) / ports.length));
  }
  const laneCounts = gutters.map(assignLevels);
  for (const arc of arcs) {
    const { ends, lane, labelWidth } = arc;
    if (lane) {
      const inset = GUTTER_WIDTH - lane.level * Math.min(6, (GUTTER_WIDTH - 3) / laneCounts[lane.side]);
      lane.x = lane.side ? width - inset : inset;
    }
    const segments = (lane ? ends : [ends[0]]).map(({ x, mention: { line } }) => {
      const otherX = (lane ?? ends[1]).x, segment = { line, start: Math.min(x, otherX), end: Math.max(x, otherX) };
      line.segments.push(segment);
      return segment;
    });
    [ends[0].segment, ends[1].segment] = [segments[0], segments.at(-1)];
    const longest = arc.labelSegment = segments.reduce((a, b) => a.end - a.start > b.end - b.start ? a : b);
    // A label that would hide its segment goes above it.
    longest.levelCount = labelWidth + 10 > longest.end - longest.start ? 2 : 1;
    arc.labelX = Math.max(labelWidth / 2, Math.min((longest.start + longest.end) / 2, width - labelWidth / 2));
    longest.start = Math.min(longest.start, arc.labelX - labelWidth / 2) - 2;
    longest.end = Math.max(longest.end, arc.labelX + labelWidth / 2) + 2;
  }
  return { arcs, lines };
}

function formatRoundedPath(points) {
  const approach = ([x, y], [otherX, otherY]) => {
    const fraction = Math.min(0.5, CORNER_RADIUS / Math.hypot(otherX - x, otherY - y));
    return [x + (otherX - x) * fraction, y + (otherY - y) * fraction];
  };
  const corners = points.slice(1, -1).map((point, index) => `L${approach(point, points[index])}Q${point} ${approach(point, points[index + 2])}`);
  return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
}

function drawDocument(container) {
  const mentions = readMentions(container);
  mentions.forEach(({ spans }) => spans[0].style.removeProperty("--headroom"));
  measureMentions(container, mentions);
  const { arcs, lines } = routeArcs(container, mentions);
  for (const { first, segments } of lines.filter(line => line.segments.length))
    first.spans[0].style.setProperty("--headroom", `${assignLevels(segments) * LEVEL_HEIGHT + 10}px`);
  measureMentions(container, mentions);
  for (const { group, boxes, padding } of mentions)
    group.replaceChildren(...boxes.map(({ left, right, y }) => {
      const rect = document.createElementNS(group.namespaceURI, "rect"), outset = padding - (boxes.length > 1 ? 0 : 2);
      setAttributes(rect, { x: left - outset, y: y - 10 - padding, width: right - left + 2 * outset, height: 20 + 2 * padding, rx: 5 });
      return rect;
    }));
  const getSegmentY = ({ line, level }) => line.first.y - 31 - level * LEVEL_HEIGHT;
  for (const { group, ends, lane, labelSegment, labelX, labelWidth } of arcs) {
    const [outgoing, incoming] = ends.map(({ mention, x, segment }) => {
      const y = getSegmentY(segment);
      return [[x, mention.y - 11 - mention.padding], [x, y], ...lane ? [[lane.x, y]] : []];
    });
    const [, path, rect, text] = group.children, y = getSegmentY(labelSegment) - (labelSegment.levelCount - 1) * 10;
    path.setAttribute("d", formatRoundedPath([...outgoing, ...incoming.reverse()]));
    setAttributes(rect, { x: labelX - labelWidth / 2, y: y - 7, width: labelWidth, height: 14 });
    setAttributes(text, { x: labelX, y });
  }
}

// Anything but a relation clears the selection.
function selectEdge(element) {
  if (element.closest(".evidence, header")) return;
  const edge = element.closest(".relation")?.dataset.edge;
  selectAll(".relation").forEach(group => group.classList.toggle("selected", group.dataset.edge === edge));
  selectAll(".evidence").forEach((panel, index) => panel.hidden = `${index}` !== edge);
}

addEventListener("click", event => selectEdge(event.target));
addEventListener("keydown", event => event.key === "Enter" && selectEdge(event.target));
document.getElementById("threshold").addEventListener("input", ({ target: { valueAsNumber: threshold } }) => {
  document.getElementById("threshold-value").value = threshold.toFixed(2);
  selectAll(".relation").forEach(group => group.classList.toggle("filtered", group.dataset.score < threshold));
});

let drawnWidth;
function drawDocuments() {
  // Drawing may add a scroll bar, which changes the width again.
  for (let attempt = 0; attempt < 2 && drawnWidth !== document.body.clientWidth; attempt++) {
    drawnWidth = document.body.clientWidth;
    selectAll(".document").forEach(drawDocument);
  }
}
drawDocuments();
const viewport = document.getElementById("viewport");
viewport?.scrollTo((viewport.scrollWidth - viewport.clientWidth) / 2, (viewport.scrollHeight - viewport.clientHeight) / 2);
new ResizeObserver(() => requestAnimationFrame(drawDocuments)).observe(document.body);

const form = document.getElementById("filters");
const findings = [...document.querySelectorAll(".finding")].map((node) => ({
  node,
  cells: JSON.parse(node.dataset.cells),
  text: node.textContent.toLowerCase(),
}));
const AXES = ["implementation", "loss", "device"];
const chosen = (cell) => AXES.every((axis, i) => ["", cell[i]].includes(form.elements[axis].value));

function shape(parent, tag, attributes, text = "") {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function plot(dtype) {
  const series = plots.runs.map(([label, cells]) => {
    const picked = cells.filter(([cell]) => cell[3] === dtype && chosen(cell));
    return { label, counts: plots.edges.map((_, bin) => picked.reduce((sum, [, counts]) => sum + counts[bin], 0)) };
  });
  const most = Math.max(...series.flatMap(({ counts }) => counts));
  if (!most) return;
  const svg = shape(document.getElementById("plots"), "svg", { viewBox: "0 0 290 130", role: "img", "aria-label": dtype });
  shape(svg, "text", { x: 0, y: 13, class: "name" }, dtype);
  const width = 26 / series.length;
  plots.edges.forEach((edge, bin) => {
    shape(svg, "text", { x: bin * 32 + 16, y: 126 }, edge);
    series.forEach(({ label, counts }, side) => {
      if (!counts[bin]) return;
      const height = (80 * Math.log1p(counts[bin])) / Math.log1p(most);
      const x = bin * 32 + 3 + side * width;
      const bar = shape(svg, "rect", { x, y: 113 - height, width: width - 2, height, class: label });
      shape(bar, "title", {}, `${label} ${counts[bin].toLocaleString()} checks`);
    });
    const tallest = Math.max(...series.map(({ counts }) => counts[bin]));
    const y = 109 - (80 * Math.log1p(tallest)) / Math.log1p(most);
    if (tallest) shape(svg, "text", { x: bin * 32 + 16, y }, series.at(-1).counts[bin]);
  });
  shape(svg, "line", { x1: 159, x2: 159, y1: 18, y2: 114 });
}

function update() {
  const kind = form.elements.kind.value;
  const words = form.elements.text.value.toLowerCase();
  for (const { node, cells, text } of findings)
    node.hidden = !(cells.some(chosen) && ["", node.dataset.kind].includes(kind) && text.includes(words));
  document.getElementById("shown").textContent = `${findings.filter(({ node }) => !node.hidden).length} of ${findings.length}`;
  document.getElementById("plots").replaceChildren();
  ["float64", "float32", "float16", "bfloat16"].forEach(plot);
}

form.addEventListener("input", update);
form.addEventListener("reset", () => setTimeout(update));
form.addEventListener("submit", (event) => event.preventDefault());
for (const link of document.querySelectorAll("#matrix a"))
  link.addEventListener("click", () => {
    for (const axis of AXES) form.elements[axis].value = link.dataset[axis];
    form.elements.kind.value = form.elements.text.value = "";
    update();
  });
update();

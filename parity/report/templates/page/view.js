// The view is the URL's fragment: the filters, `all`, `open`, and a `finding` or a section (`at`) to go to.

const FILTERS = ["q", ...data.axes, "kind", "severity"];
const OPEN_AT_FIRST = 2; // findings that block
const form = byId("filters");
const currentView = () => new URLSearchParams(location.hash.slice(1));
let isOpen;
let isTyping = false;

// An empty value removes its key, but for `open`, where it means that no finding is open.
function linkTo(changes) {
  const view = currentView();
  for (const key of ["at", "finding"]) view.delete(key);
  for (const [key, value] of Object.entries(changes))
    if (value || (key === "open" && value === "")) view.set(key, value);
    else view.delete(key);
  return `#${view}`;
}

function openIn(view, selected) {
  if (view.has("finding")) return (finding) => finding.id === view.get("finding");
  if (view.has("open")) return (finding) => view.get("open").split(".").includes(finding.id);
  const matching = findings.filter((finding) => selected.findings.has(finding));
  const first = matching.length === 1 ? matching : matching.filter((finding) => finding.blocks).slice(0, OPEN_AT_FIRST);
  return (finding) => first.includes(finding);
}

function choicesFor(name) {
  if (name === "kind") return distinct(findings.flatMap((finding) => finding.kinds));
  if (name === "severity") return SEVERITIES.filter((each) => findings.some((finding) => finding.severity === each));
  return distinct(slices.map((slice) => slice[name])).sort();
}

// A value that this report lacks is offered too if a link has it, so that the form tells why nothing matches.
function drawForm(view) {
  if (form.elements.q.value !== (view.get("q") ?? "")) form.elements.q.value = view.get("q") ?? "";
  for (const field of form.querySelectorAll("select")) {
    const chosen = view.get(field.name) ?? "";
    const choices = distinct([...choicesFor(field.name), chosen]).filter(Boolean);
    const options = choices.map((value) => new Option(field.name === "kind" ? spaced(value) : value, value));
    field.replaceChildren(new Option("all", ""), ...options);
    field.value = chosen;
    field.parentNode.hidden = choices.length < 2 && !chosen && field !== document.activeElement;
  }
  byId("clear").hidden = !FILTERS.some((name) => view.get(name));
}

function linkSections() {
  for (const box of byId("counts").children) box.href = linkTo({ at: box.dataset.section });
}

function draw() {
  const view = currentView();
  const selected = select(view);
  isOpen = openIn(view, selected);
  drawForm(view);
  drawCounts(selected);
  linkSections();
  drawFindings(selected, view, isOpen);
  drawMatrix(selected, linkTo);
  drawLeftOut(selected);
  drawPlots(selected);
}

function arrive() {
  isTyping = false;
  draw();
  const view = currentView();
  const finding = findings.find((each) => each.id === view.get("finding"));
  const target = finding?.node.firstElementChild ?? byId(view.get("at") ?? "");
  (view.get("at") === "counts" ? form : target)?.scrollIntoView();
  target?.focus({ preventScroll: true });
}

function go(changes, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](null, "", linkTo(changes));
  draw();
}

// Browsers give the clipboard only to secure pages. Elsewhere the text is selected, for the reader to copy.
async function copy(button, code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function moveInMatrix(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const cell = event.target.closest("td");
  if (!step || !cell || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = byId("matrix").rows[cell.parentNode.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("a");
  if (!next) return;
  for (const link of byId("matrix").querySelectorAll("[tabindex='0']")) link.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// All the keys of one search are one step for the Back button.
form.addEventListener("input", ({ target }) => {
  go({ [target.name]: target.value, open: null }, isTyping && target.name === "q");
  isTyping = target.name === "q";
});
form.elements.q.addEventListener("blur", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  go(Object.fromEntries([...FILTERS, "open", "all"].map((key) => [key, null])));
  form.elements.q.focus();
});
byId("show-all").addEventListener("click", () => {
  const hidden = findings.filter((finding) => finding.node.hidden);
  go({ all: "1" });
  hidden.find((finding) => !finding.node.hidden).node.firstElementChild.focus();
});
byId("matrix").addEventListener("keydown", moveInMatrix);
for (const finding of findings)
  finding.node.addEventListener("toggle", () => {
    if (finding.node.open === isOpen(finding)) return;
    const open = findings.filter((each) => each.node.open);
    isOpen = (each) => open.includes(each);
    history.replaceState(null, "", linkTo({ open: open.map((each) => each.id).join(".") }));
    linkSections();
  });
for (const box of document.querySelectorAll(".copy")) {
  const button = element("button", { type: "button", "aria-label": `Copy: ${box.parentNode.dataset.label}` }, "Copy");
  button.addEventListener("click", () => copy(button, box.firstChild));
  box.append(button);
}
// A link to the view that is already shown changes no fragment, and must still lead somewhere.
document.addEventListener("click", (event) => event.target.closest("a")?.href === location.href && arrive());
addEventListener("hashchange", arrive);
arrive();
